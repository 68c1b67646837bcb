/* Reads the worker's replies and acts on them. Nothing here blocks, and every reply is checked
 * before it is used. */
#ifndef LIB_REPLIES_H
#define LIB_REPLIES_H

#include "client/lib/client.h"

/* Reads the socket once, acts on what came, and sends what that allows. False if nothing came, or
 * if the client has ended. */
bool replies_receive(gputask_client *client);
/* Acts on the replies that have been read. */
bool replies_handle(gputask_client *client);

/* A newer daemon may have statuses that the program cannot know. */
static inline gputask_status reply_status(uint32_t status)
{
    return status > GPUTASK_PROTOCOL ? GPUTASK_FAILED : (gputask_status)status;
}

/* Fails, and ends the client, unless the status is one that a failure can have. */
bool reply_check_failure(gputask_client *client, uint32_t status);

#endif
