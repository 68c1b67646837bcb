/* Moves the data of uploads and downloads. A small transfer travels inside a message. A large
 * one is cut into parts, which pass through the staging memory that the worker shares with the
 * client. */
#ifndef LIB_STAGING_H
#define LIB_STAGING_H

#include "client/lib/client.h"

/* An upload or a download, and what is yet to be sent of it. */
struct transfer {
    Wire__Request type;
    uint32_t buffer;
    bool whole;
    bool of_bools;
    gputask_status dropped;  /* If not GPUTASK_OK, the rest is refused for this reason. */
    gputask_status *outcome; /* Unless NULL, it receives that reason. */
    unsigned char *data;
    uint64_t size, populated; /* Of `data`. */
    uint64_t offset, left;    /* Of the rest, in the buffer. */
    struct batch *batch;
};

/* Queues one that is small enough for a message. */
bool transfer_inline(gputask_client *client, struct transfer *transfer);
/* Moves what can go from the backlog to the channel, and from there to the socket. */
bool requests_send(gputask_client *client);
const char *transfer_drop_reason(gputask_status dropped);

bool staging_is_ready(const gputask_client *client);
uint64_t staging_area(const gputask_client *client);

bool on_staging(gputask_client *client, const Wire__Staging *message);
bool on_transferred(gputask_client *client, const Wire__Transferred *message);

#endif
