#include "daemon/engine/exchange.h"

#include "daemon/engine/emit.h"
#include "daemon/engine/state.h"

/* ---- Staging memory ---- */

static uint64_t staging_size(const struct engine *engine)
{
    enum { LEAST = 64 << 10, MOST = 32 << 20 };
    return MAX(MIN(MIN(engine->host.limit / 8, file_size_limit()) / LEAST * LEAST, MOST), LEAST);
}

void add_staging(struct client *client)
{
    client->open->completion.has_replies = true;
    client_enqueue(client, task_create(client, TASK_STAGING, NULL, NULL, 0, 0), client->open);
    client_flush(client);
}

enum outcome exchange_staging(struct turn *turn)
{
    struct client *client = turn->client;
    if (!client->staging)
        client->staging_size = staging_size(turn->engine);
    uint64_t size = client->staging_size;
    if (!client->staging && host_take(turn, turn->task, size, &client->staging) == OUTCOME_PARKED)
        return OUTCOME_PARKED;
    /* It is the transfer that fails for want of it, and the library sees to that. */
    failure_replace(&turn->task->failure, NULL);
    turn->engine->events->staging(client->owner, host_place(client->staging),
                                  client->staging ? size : 0);
    return OUTCOME_DONE;
}

/* ---- Transfers ---- */

static bool is_answered(const struct task *task)
{
    return task->transfer.staged || !task->transfer.upload;
}

void add_transfer(struct client *client, const struct transfer *transfer)
{
    const struct use use = {transfer->buffer, transfer->upload ? GPUTASK_WRITE : GPUTASK_READ,
                            NOT_PASSED, transfer->upload && transfer->whole};
    size_t carried = transfer->upload && !transfer->staged ? transfer->part.size : 0;
    struct task *task = task_create(client, TASK_TRANSFER, NULL, &use, 1, carried);
    task->transfer.upload = transfer->upload;
    task->transfer.staged = transfer->staged;
    task->transfer.more = transfer->part.more;
    task->transfer.data = task_extra(task);
    if (carried)
        memcpy(task->transfer.data, transfer->data, carried);
    VECTOR_PUSH(&task->transfer.parts, transfer->part);
    client->staged_parts += transfer->staged;
    client->open->completion.has_replies |= is_answered(task);
    client->transfer = transfer->part.more ? task : NULL;
    client_name(client, task);
    client_enqueue(client, task, client->open); /* No loop or plan records it. */
    if (transfer->staged)
        client_flush(client);
}

void add_part(struct client *client, const struct part *part)
{
    struct task *task = client->transfer;
    client->staged_parts++;
    if (!task) {
        client->engine->events->transferred(client->owner, part->id, true, NULL, 0);
        return;
    }
    VECTOR_PUSH(&task->transfer.parts, *part);
    task->charge += sizeof *part;
    client->charge += sizeof *part;
    task->transfer.more = part->more;
    client->transfer = part->more ? task : NULL;
    if (task->state == TASK_STARVED)
        ready_push(task);
}

void client_abort_transfer(struct client *client, const struct error *cause)
{
    if (!client->transfer)
        return;
    struct failure *failure = failure_create(cause);
    client_abandon(client->transfer, failure);
    failure_release(failure);
}

void exchange_refuse(struct task *task)
{
    struct client *client = task->client;
    if (task->kind != TASK_TRANSFER)
        return;
    if (client->transfer == task)
        client->transfer = NULL;
    for (size_t i = task->transfer.sent; i < task->transfer.parts.count; i++)
        if (client->owner && is_answered(task))
            client->engine->events->transferred(client->owner, task->transfer.parts.items[i].id,
                                                true, NULL, 0);
    task->transfer.sent = task->transfer.parts.count;
}

/* Prepares the task's buffer, and host memory for `size` of its bytes; or neither. */
static enum outcome prepare(struct turn *turn, const struct task *task, uint64_t size,
                            struct block **block)
{
    *block = NULL;
    enum outcome outcome = size ? host_take(turn, task, size, block) : OUTCOME_DONE;
    if (outcome == OUTCOME_DONE)
        outcome = memory_prepare(turn, task, task->kind != TASK_TRANSFER || !task->transfer.begun);
    if (outcome != OUTCOME_DONE && *block)
        host_give(turn->engine, *block, size);
    return outcome;
}

enum outcome exchange_transfer(struct turn *turn)
{
    struct task *task = turn->task;
    const struct part *part = &task->transfer.parts.items[task->transfer.sent];
    bool staged = task->transfer.staged, upload = task->transfer.upload;
    struct block *block;
    enum outcome outcome = prepare(turn, task, staged ? 0 : part->size, &block);
    if (outcome != OUTCOME_DONE)
        return outcome;
    task->transfer.begun = true;

    if (block && upload)
        memcpy(host_memory(block), task->transfer.data, part->size);
    device_address host = staged  ? turn->client->staging->address + part->staging_offset
                          : block ? block->address
                                  : 0;
    emit_transfer(turn->flight, task->accesses[0].buffer, part->offset, part->size, host, upload);
    VECTOR_PUSH(&turn->flight->replies,
                (struct reply){is_answered(task) ? REPLY_TRANSFERRED : REPLY_NONE, part->id, block,
                               block ? part->size : 0, false});
    turn->flight->closed |= staged;

    if (++task->transfer.sent < task->transfer.parts.count)
        return OUTCOME_UNFINISHED;
    task->transfer.sent = task->transfer.parts.count = 0;
    turn->client->charge -= task->charge - task->size;
    task->charge = task->size;
    return task->transfer.more ? OUTCOME_STARVED : OUTCOME_DONE;
}

/* ---- Saves ---- */

void add_save(struct client *client, struct buffer *buffer, uint64_t id)
{
    /* A token of its own keeps the runs of a plan in order, whatever buffers they are bound to. */
    struct buffer *order = buffer_create(client->engine, &(gputask_layout){0}, 0);
    const struct use uses[] = {{buffer, GPUTASK_READ, NOT_PASSED, false},
                               {order, GPUTASK_WRITE, NOT_PASSED, true}};
    struct task *task = task_create(client, TASK_SAVE, NULL, uses, COUNT_OF(uses), 0);
    buffer_release(order, NULL);
    task->save_id = id;
    client_add(client, task);
}

/* One is copied at a time, which keeps them in order, while the client reads another. */
bool exchange_may_save(const struct client *client)
{
    return !client->saving && client->snapshot_count < COUNT_OF(client->snapshots);
}

enum outcome exchange_save(struct turn *turn, const struct task *task)
{
    struct client *client = turn->client;
    struct buffer *buffer = task->accesses[0].buffer->bound;
    if (!exchange_may_save(client)) {
        turn->aside = &client->savers;
        return OUTCOME_PARKED;
    }
    struct block *block;
    enum outcome outcome = prepare(turn, task, buffer->size, &block);
    if (outcome != OUTCOME_DONE)
        return outcome;
    emit_transfer(turn->flight, buffer, 0, buffer->size, block ? block->address : 0, false);
    client->snapshots[client->snapshot_count++] = (struct snapshot){block, buffer->size};
    client->saving = true;
    VECTOR_PUSH(&turn->flight->replies,
                (struct reply){REPLY_SNAPSHOT, task->save_id, block, buffer->size, false});
    turn->flight->batch->completion.has_replies = true;
    turn->flight->closed = true;
    return OUTCOME_DONE;
}

void client_saved(struct client *client)
{
    if (client->snapshot_count <= client->saving)
        return;
    if (client->snapshots[0].block)
        host_give(client->engine, client->snapshots[0].block, client->snapshots[0].size);
    client->snapshots[0] = client->snapshots[1];
    client->snapshot_count--;
    client->engine->retry = true;
    queue_recall(client);
}

void exchange_reply(struct client *client, const struct reply *reply)
{
    const struct engine_events *events = client->engine->events;
    if (reply->kind == REPLY_SNAPSHOT) {
        client->saving = false;
        client->snapshot_count -= reply->failed;
        queue_recall(client);
        if (client->owner && !reply->failed)
            events->snapshot(client->owner, reply->id, host_place(reply->block), reply->size);
        if (!reply->failed)
            return;
    }
    bool has_data = reply->block && !reply->failed;
    if (reply->kind == REPLY_TRANSFERRED && client->owner)
        events->transferred(client->owner, reply->id, reply->failed,
                            has_data ? host_memory(reply->block) : NULL,
                            has_data ? reply->size : 0);
    if (reply->block)
        host_give(client->engine, reply->block, reply->size);
}

void client_condemn_loans(struct client *client)
{
    struct pool *pool = &client->engine->host.pool;
    if (client->staging)
        pool_condemn(pool, client->staging);
    for (size_t i = 0; i < client->snapshot_count; i++)
        if (client->snapshots[i].block)
            pool_condemn(pool, client->snapshots[i].block);
}

void exchange_free(struct client *client)
{
    while (client->snapshot_count)
        client_saved(client);
    if (client->staging)
        host_give(client->engine, client->staging, client->staging_size);
}
