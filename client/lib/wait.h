/* All the library's blocking. */
#ifndef LIB_WAIT_H
#define LIB_WAIT_H

#include "client/lib/requests.h"

/* What stops a wait early, besides its time-out and the end of the connection. */
enum stop_rule {
    UNTIL_SIGNAL,       /* Any signal, or a deadlock. */
    UNTIL_INTERRUPTION, /* A signal without SA_RESTART, or a deadlock. For calls that then fail. */
    UNTIL_OVER,         /* Nothing: the daemon is about to answer. */
};

struct wait {
    bool (*over)(const gputask_client *client, const struct wait *wait);
    uint64_t ticket; /* If it waits for a batch. */
    enum need need;  /* If it waits to begin a call. */
    enum stop_rule stop_rule;
    bool limited;
    int timeout_ms;
};

/* Blocks until the wait is over, and meanwhile sends requests and reads replies. A time-out
 * gives GPUTASK_AGAIN. */
bool wait_for(gputask_client *client, const struct wait *wait);
/* Blocks in non-blocking mode too. */
bool wait_for_need(gputask_client *client, enum need need, enum stop_rule stop_rule);
/* Handles the replies that have arrived, without blocking. Returns whether the wait is over. */
bool wait_try(gputask_client *client, const struct wait *wait);

/* Sends what can be sent, and in blocking mode waits for a full socket to take it. */
bool requests_deliver(gputask_client *client);

/* Begins a call: waits for what it needs, or in non-blocking mode fails with GPUTASK_AGAIN. */
bool begin_call_with(gputask_client *client, enum need need);

static inline bool begin_call(gputask_client *client)
{
    if (!client)
        return false;
    return (client->state == CLIENT_LIVE && client->unmet_need == NEED_NOTHING &&
            !client->congested && has_credit(client) && backlog_is_empty(client)) ||
           begin_call_with(client, NEED_ROOM);
}

#endif
