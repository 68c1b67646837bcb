/* Submitting, waiting for and cancelling batches. */
#include "client/lib/batch.h"
#include "client/lib/question.h"
#include "client/lib/task.h"

static enum need submit_needs(const gputask_client *client)
{
    return client && client->touched_named ? NEED_CREDIT : NEED_ROOM;
}

static bool submit(gputask_client *client, gputask_ticket *ticket)
{
    Wire__Submit message = WIRE__SUBMIT__INIT;
    struct batch *batch = client->open;

    if (!outside_recording(client)) {
        refuse(client, "submit");
        return false;
    }
    struct batch *next = batch_create(client);
    if (!next)
        return false;

    message.ticket = batch->handle;
    message.acknowledge = client->touched_named;
    client->open = next;
    client->touched_named = false;
    batch_mark_submitted(client, batch, ticket ? &client->ticketed : &client->unticketed);
    if (ticket)
        ticket->id = message.ticket;

    bool sent =
        message.acknowledge
            ? ask(client, &(struct question){.type = WIRE__REQUEST__REQUEST_SUBMIT}, &message.base)
            : request(client, WIRE__REQUEST__REQUEST_SUBMIT, &message.base);
    client->send_threshold = FIRST_SEND_THRESHOLD;
    return sent && requests_deliver(client);
}

gputask_status gputask_submit(gputask_client *client, gputask_ticket *ticket)
{
    if (ticket)
        *ticket = (gputask_ticket){0};
    return status_of(client,
                     begin_call_with(client, submit_needs(client)) && submit(client, ticket));
}

/* Results that came before the connection ended can still be taken. */
static bool has_tickets(gputask_client *client)
{
    return client && (client->state == CLIENT_ENDED || client_usable(client));
}

static struct batch *require_ticket(gputask_client *client, gputask_ticket ticket)
{
    struct batch *batch = table_find(&client->batches, ticket.id);

    if (batch && (batch->list == &client->ticketed || batch->list == &client->completed))
        return batch;
    if (client_usable(client))
        error_set(&client->error, GPUTASK_INVALID,
                  "the ticket is empty, already taken, or of another client");
    return NULL;
}

static bool wait_and_take(gputask_client *client, gputask_ticket ticket, int timeout_ms)
{
    struct batch *batch = require_ticket(client, ticket);
    const struct wait wait = {
        .over = batch_is_complete,
        .ticket = ticket.id,
        .limited = timeout_ms >= 0,
        .timeout_ms = timeout_ms,
    };

    return batch && wait_for(client, &wait) && batch_take(client, batch);
}

gputask_status gputask_wait(gputask_client *client, gputask_ticket ticket, int timeout_ms)
{
    return status_of(client, has_tickets(client) && wait_and_take(client, ticket, timeout_ms));
}

static bool sync_all(gputask_client *client)
{
    const struct batch *batch;

    if (!wait_for_need(client, submit_needs(client), UNTIL_SIGNAL) || !submit(client, NULL))
        return false;
    client->unmet_need = NEED_NOTHING;
    while ((batch = TAILQ_FIRST(&client->unticketed)))
        if (!wait_for(client, &(struct wait){.over = batch_is_complete, .ticket = batch->handle}))
            return false;
    return !client->unreported || batch_take(client, client->unreported);
}

gputask_status gputask_sync(gputask_client *client)
{
    return status_of(client, sync_all(client));
}

static bool any_is_complete(const gputask_client *client, const struct wait *wait)
{
    (void)wait;
    return !TAILQ_EMPTY(&client->completed);
}

static bool take_any(gputask_client *client, gputask_ticket *ticket)
{
    if (!wait_try(client, &(struct wait){.over = any_is_complete}))
        return client_try_again(client, "no ticket is complete");

    struct batch *batch = TAILQ_FIRST(&client->completed);
    ticket->id = batch->handle;
    return batch_take(client, batch);
}

gputask_status gputask_poll(gputask_client *client, gputask_ticket *ticket)
{
    if (ticket)
        *ticket = (gputask_ticket){0};
    return status_of(client, has_tickets(client) && require_pointer(client, ticket, "`ticket`") &&
                                 take_any(client, ticket));
}

/* Cancels a batch, or every batch for NULL. If part of it is still in the backlog, a second
 * cancel is queued behind that part. */
static bool cancel(gputask_client *client, const struct batch *batch)
{
    uint64_t ticket = batch ? batch->handle : 0;
    bool is_sent = batch ? batch_is_sent(client, batch) : backlog_is_empty(client);

    backlog_drop_transfers(client, batch);
    if ((is_sent || !batch) && !notice_id(client, WIRE__REQUEST__REQUEST_CANCEL, ticket))
        return false;
    return (is_sent || request_id(client, WIRE__REQUEST__REQUEST_CANCEL, ticket)) &&
           requests_deliver(client);
}

gputask_status gputask_cancel(gputask_client *client, gputask_ticket ticket)
{
    const struct batch *batch = client_usable(client) ? require_ticket(client, ticket) : NULL;

    return status_of(client, batch && (batch->list == &client->completed || cancel(client, batch)));
}

gputask_status gputask_cancel_all(gputask_client *client)
{
    return status_of(client, client_usable(client) && cancel(client, NULL));
}
