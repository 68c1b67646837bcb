/* Batches and their tickets.
 *
 * Calls add to the client's open batch. Submitting moves that batch to the `ticketed` list, or
 * to `unticketed` if the user wants no ticket. When the worker reports its end, a ticketed batch
 * moves to `completed` until the user takes the result. Of the unticketed ones only the first
 * failure is kept, for gputask_sync(). */
#ifndef LIB_BATCH_H
#define LIB_BATCH_H

#include "client/lib/client.h"

struct batch {
    uint64_t handle;         /* Its ticket. */
    struct batch_list *list; /* The client's list that it is in; none while it is open. */
    TAILQ_ENTRY(batch) link;
    uint64_t position; /* It has been sent once this many entries have left the backlog. */
    size_t parts;      /* Parts of its transfers that the worker has not answered. */
    bool lost_part;
    struct handle_list saves;

    struct buffer *acquired; /* If the batch is an acquisition. */
    void **data;             /* Where the acquired memory is reported: one of these two. */
    gputask_export *memory;

    gputask_status status;
    char *message;
};

struct batch *batch_create(gputask_client *client);
/* Call this just before sending the request that closes the batch. There must be credit for that
 * request. */
void batch_mark_submitted(gputask_client *client, struct batch *batch, struct batch_list *list);
bool batch_is_sent(const gputask_client *client, const struct batch *batch);
void batch_complete(gputask_client *client, struct batch *batch, gputask_status status,
                    const char *message);
/* Frees a completed batch, and makes its failure the client's error. */
bool batch_take(gputask_client *client, struct batch *batch);
void batch_cleanup(void *object);
/* Fails every unfinished batch with the reason why the connection ended. */
void batches_fail_all(gputask_client *client);

struct wait;
/* Whether the wait's ticket has completed. */
bool batch_is_complete(const gputask_client *client, const struct wait *wait);

#endif
