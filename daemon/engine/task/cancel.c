/* Cancels a client's work, and ends the client. */
#include "daemon/engine/task/internal.h"

static void cancel(struct client *client, uint64_t ticket, const char *why)
{
    struct session *session = session_of(client);
    struct failure *failure = failure_create(GPUTASK_CANCELLED, "%s", why);
    client_fail_batches(client, ticket, failure);
    if (ticket == 0 && session->recordings.count && !session->recordings.items[0].failure)
        session->recordings.items[0].failure = failure_retain(failure);
    failure_release(failure);
}

void client_cancel(struct client *client, uint64_t ticket)
{
    cancel(client, ticket, "the batch was cancelled");
}

void client_quarantine_memory(struct client *client)
{
    const struct session *session = session_of(client);
    struct pool *pool = &client->engine->host.pool;
    pool_quarantine(pool, session->staging.block);
    for (size_t i = 0; i < client->snapshots; i++)
        pool_quarantine(pool, session->snapshots[i]);
}

void client_drop(struct client *client)
{
    struct session *session = session_of(client);
    client->owner = NULL;
    client->paused = false;
    session->sleep.kind = WAIT_NOTHING;
    cancel(client, 0, "the client that was to write this went away first");
    while (session->recordings.count)
        task_free(recording_close(client));
    acquisitions_drop(client);
    client_close(client);
}

void session_free(struct client *client)
{
    struct session *session = session_of(client);
    while (client->snapshots)
        client_saved(client);
    host_give(&client->engine->host, session->staging.block);
    client_destroy(client);
    free(session->recordings.items);
    free(session->label);
    free(session);
}
