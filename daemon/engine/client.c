#include "daemon/engine/client.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/engine/acquire.h"
#include "daemon/engine/cursor.h"
#include "daemon/engine/exchange.h"
#include "daemon/engine/record.h"
#include "daemon/engine/state.h"

static void open_batch(struct client *client)
{
    client->open = batch_create(client);
    client->grouped = client->grouped_bytes = 0;
    client->group_size = client->executor == GPUTASK_AUTO ? FIRST_SEGMENT_TASKS : SEGMENT_TASKS;
}

struct client *client_create(struct engine *engine, void *owner, gputask_executor executor)
{
    struct client *client = must(calloc(1, sizeof *client));
    client->engine = engine;
    client->owner = owner;
    client->executor = executor;
    client->serial = ++engine->stamps;
    pace_init(client);
    open_batch(client);
    DL_APPEND(engine->clients, client);
    return client;
}

void client_enlist(struct client *client)
{
    DL_APPEND2(client->engine->turns, client, prev_turn, next_turn);
}

const struct client_stats *client_stats(const struct client *client)
{
    return &client->stats;
}

bool client_make_room(struct client *client)
{
    if (client->charge < (client->ready.count ? ROOM_WHILE_READY : ROOM))
        return true;
    /* Admitting them early would cut a segment by timing, so it is the last resort. */
    if (client->ready.count == 0)
        client_flush(client);
    return false;
}

void client_pause(struct client *client, bool paused)
{
    if (client->paused && !paused)
        client_wake(client);
    client->paused = paused;
}

void client_prioritize(struct client *client, gputask_priority priority)
{
    client->priority = priority;
}

void client_label(struct client *client, const char *label)
{
    free(client->label);
    client->label = label ? must(strdup(label)) : NULL;
}

void client_name(struct client *client, struct task *task)
{
    task->number = ++client->numbered;
    task->label = client->label;
    client->label = NULL;
}

void client_enqueue(struct client *client, struct task *task, struct batch *batch)
{
    task->batch = batch_hold(batch);
    client->charge += task->charge;
    DL_APPEND(batch->tasks, task);
    if (!client->unadmitted)
        client->unadmitted = task;
    client->grouped_bytes += task->charge;
    if (++client->grouped < client->group_size && client->grouped_bytes < SEGMENT_BYTES)
        return;
    task->cuts = true;
    client->grouped = client->grouped_bytes = 0;
    client->group_size = MIN(2 * client->group_size, SEGMENT_TASKS);
    client_flush(client);
}

void client_append(struct client *client, struct task *task)
{
    if (client->recordings.count)
        record_task(client, task);
    else
        client_enqueue(client, task, client->open);
}

void client_add(struct client *client, struct task *task)
{
    client_name(client, task);
    client_append(client, task);
}

void client_flush(struct client *client)
{
    for (struct task *task = client->unadmitted; task; task = task->next)
        queue_admit(task);
    client->unadmitted = NULL;
}

void client_submit(struct client *client, uint64_t ticket)
{
    struct batch *batch = client->open;
    client_flush(client);
    open_batch(client);
    batch_submit(batch, ticket);
}

void client_abandon(struct task *task, struct failure *failure)
{
    client_flush(task->client);
    if (!task->failure)
        task->failure = failure_retain(failure);
    if (task->state == TASK_PARKED)
        task->client->engine->retry = true;
    if (task->state == TASK_ASIDE)
        queue_recall_all(task->client);
    if (task->state == TASK_STARVED)
        ready_push(task);
    client_wake(task->client);
    exchange_refuse(task);

    struct batch *batch = batch_detach(task, &task->client->abandoned);
    batch_fail(batch, task);
    batch_release(batch);
}

/* The tasks keep their places in the queues, so that each spoils its buffers in program order. */
static void cancel_batch(struct batch *batch, struct failure *failure)
{
    struct task *task, *next;
    batch_hold(batch);
    DL_FOREACH_SAFE (batch->tasks, task, next) {
        bool on_device = task->kind == TASK_CALL && task->cursor && cursor_awaits(task->cursor);
        bool needed = task->kind == TASK_STAGING && batch->client->owner;
        if (!on_device && !needed)
            client_abandon(task, failure);
    }
    batch_release(batch);
}

static void cancel(struct client *client, uint64_t ticket, const char *why)
{
    struct error error;
    struct batch *batch, *next;
    error_set(&error, GPUTASK_CANCELLED, "%s", why);
    struct failure *failure = failure_create(&error);

    client_flush(client);
    for (struct flight *flight = client->engine->flights; flight; flight = flight->next)
        if (flight->client == client && flight->batch &&
            (ticket == 0 || flight->batch->completion.ticket == ticket))
            flight->abandoned = true;
    if (ticket == 0) {
        DL_FOREACH_SAFE (client->batches, batch, next)
            cancel_batch(batch, failure);
        record_cancel(client, failure);
    } else {
        HASH_FIND(hh, client->by_ticket, &ticket, sizeof ticket, batch);
        if (batch)
            cancel_batch(batch, failure);
    }
    failure_release(failure);
}

void client_cancel(struct client *client, uint64_t ticket)
{
    cancel(client, ticket, "the batch was cancelled");
}

void client_drop(struct client *client)
{
    client->owner = NULL;
    client->wait = WAIT_NOTHING;
    client->paused = false;
    cancel(client, 0, "the client that was to write this went away first");
    record_discard(client);
    acquisitions_drop(client);
    batch_submit(client->open, 0);
    client->open = NULL;
    client_wake(client);
}

void client_settle(struct client *client)
{
    struct engine *engine = client->engine;
    if (client->owner || client->abandoned || client->flights || client->batches)
        return;
    exchange_free(client);
    spans_forget(client);
    graphs_forget(engine, client);
    streams_forget(engine, client);
    DL_DELETE(engine->clients, client);
    free(client->ready.items);
    free(client->savers.items);
    free(client->deferred.items);
    free(client->recordings.items);
    free(client->label);
    free(client);
}
