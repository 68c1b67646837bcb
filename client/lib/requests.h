/* Sends requests to the worker. Nothing here blocks.
 *
 * The worker limits how much a client may have outstanding by granting credit, in bytes. While
 * there is credit, a request goes into the channel, which is the socket's buffer. Otherwise it
 * waits in the backlog, a queue in this process. A large transfer always goes to the backlog,
 * and leaves it part by part as staging memory becomes free. Later requests queue behind it,
 * which keeps their order without blocking the caller.
 *
 * A notice is a request that needs no credit, such as a cancel. It overtakes the backlog.
 *
 * No request is ever dropped: if there is no memory for one, the connection ends. */
#ifndef LIB_REQUESTS_H
#define LIB_REQUESTS_H

#include "client/lib/client.h"

enum {
    FIRST_SEND_THRESHOLD = 4 << 10, /* Small at first, so that the worker can start early. */
    MAX_SEND_THRESHOLD = 32 << 10,
    MAX_BACKLOG_BYTES = 256 << 10,
};

struct transfer;

static inline bool backlog_is_empty(const gputask_client *client)
{
    return STAILQ_EMPTY(&client->backlog.entries);
}

static inline bool has_credit(const gputask_client *client)
{
    return client->counted_bytes < client->credit;
}

static inline bool can_begin(const gputask_client *client, enum need need)
{
    if (client->congested)
        return false;
    if (need == NEED_NOTHING)
        return true;
    return has_credit(client) && (need == NEED_ROOM ? client->backlog.bytes < MAX_BACKLOG_BYTES
                                                    : backlog_is_empty(client));
}

/* `bound` is no less than the packed size of the message. */
bool request_bounded(gputask_client *client, Wire__Request type, const ProtobufCMessage *message,
                     size_t bound);
/* NULL is an empty message. */
bool request(gputask_client *client, Wire__Request type, const ProtobufCMessage *message);
bool request_id(gputask_client *client, Wire__Request type, uint64_t id);
/* Adds a copy of the transfer to the backlog. The copy is freed when it leaves the backlog. */
struct transfer *request_transfer(gputask_client *client, const struct transfer *transfer);
/* Sends a request for the entry at the head of the backlog. There must be credit. */
bool request_ahead(gputask_client *client, Wire__Request type, const ProtobufCMessage *message);

/* A request that needs no credit. It is sent at once. */
bool notice(gputask_client *client, Wire__Request type, const ProtobufCMessage *message);
bool notice_id(gputask_client *client, Wire__Request type, uint64_t id);

/* Moves the channel's bytes to the socket. A failure is reported only when replies are next
 * read, because the last reply may give its cause. */
void requests_flush(gputask_client *client);

/* Moves requests from the backlog to the channel. Returns the transfer that it stops at, if there
 * is credit to go on with that. */
struct transfer *backlog_next_transfer(gputask_client *client);
void backlog_pop(gputask_client *client);
/* Cancels what is left of the batch's transfers; with NULL, of all. */
void backlog_drop_transfers(gputask_client *client, const struct batch *batch);

/* Puts the copies that session.h describes into the backlog, for a new worker. */
void requests_repeat_definitions(gputask_client *client);
void requests_free(gputask_client *client);

#endif
