/* Saves: downloads that may stand in a loop. Each makes a *snapshot* in host memory. One is copied
 * at a time, which keeps them in order, while the client reads another. */
#include "daemon/engine/task/internal.h"

void add_save(struct client *client, struct buffer *buffer, uint64_t id)
{
    /* A token of its own keeps the runs of a plan in order, whatever buffers they are bound to. */
    struct buffer *order = buffer_create(client->engine, &(gputask_layout){0}, 0);
    const struct use uses[] = {{buffer, GPUTASK_READ, NOT_PASSED, false},
                               {order, GPUTASK_WRITE, NOT_PASSED, true}};
    struct task *task =
        task_create(client, &task_kinds[TASK_SAVE], NULL, uses, COUNT_OF(uses), sizeof id);
    buffer_release(order, NULL);
    *(uint64_t *)task_payload(task) = id;
    session_name(client, task);
    session_append(client, task);
}

/* Tells the scheduler how the snapshots stand now. */
static void update(struct client *client)
{
    const struct snapshots *snapshots = &session_of(client)->snapshots;
    client->snapshots_full = snapshots->saving || snapshots->count == COUNT_OF(snapshots->unread);
    client->has_snapshots = snapshots->count > 0;
    ready_recall(client);
}

static void deliver(struct submission *submission, const struct follow_up *snapshot)
{
    struct client *client = submission->client;
    session_of(client)->snapshots.saving = false;
    session_of(client)->snapshots.count -= snapshot->failed;
    update(client);
    if (snapshot->failed && snapshot->block)
        host_give(&client->engine->host, snapshot->block, snapshot->size);
    if (!snapshot->failed && client->owner)
        client->engine->services.events->snapshot(client->owner, snapshot->id,
                                                  host_place(snapshot->block), snapshot->size);
}

enum outcome save_run(struct turn *turn, const struct task *task)
{
    struct snapshots *snapshots = &session_of(turn->client)->snapshots;
    struct storage *storage = &task_buffer(task, 0)->storage;
    if (turn->client->snapshots_full) {
        turn->aside = &turn->client->savers;
        return OUTCOME_PARKED;
    }
    struct block *block;
    enum outcome outcome = transfer_prepare(turn, task, true, storage->size, &block);
    if (outcome != OUTCOME_DONE)
        return outcome;
    storage_transfer(turn->work, storage, 0, storage->size, block ? block->address : 0, false);
    snapshots->unread[snapshots->count++] = (struct snapshot){block, storage->size};
    snapshots->saving = true;
    update(turn->client);
    VECTOR_PUSH(&turn->submission->follow_ups,
                (struct follow_up){deliver, *(uint64_t *)task_payload(task), .block = block,
                                   .size = storage->size});
    turn->submission->batch->completion.has_replies = true;
    turn->submission->closed = true;
    return OUTCOME_DONE;
}

/* A failed check drops the loop's snapshots that are on their way. So a loop with checks waits for
 * each, and a later pass cannot cost it one that is good. */
enum outcome save_step(struct turn *turn, const struct task *task)
{
    enum outcome outcome = save_run(turn, task);
    return outcome == OUTCOME_DONE && turn->task->report ? OUTCOME_AWAITING : outcome;
}

void client_saved(struct client *client)
{
    struct snapshots *snapshots = &session_of(client)->snapshots;
    if (snapshots->count <= snapshots->saving)
        return;
    if (snapshots->unread[0].block)
        host_give(&client->engine->host, snapshots->unread[0].block, snapshots->unread[0].size);
    snapshots->unread[0] = snapshots->unread[1];
    snapshots->count--;
    client->engine->services.retry = true;
    update(client);
}
