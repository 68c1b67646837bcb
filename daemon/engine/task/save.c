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

static void deliver(struct submission *submission, const struct follow_up *snapshot)
{
    struct client *client = submission->client;
    client->saving = false;
    client->snapshots -= snapshot->failed;
    ready_recall(client);
    if (snapshot->failed)
        host_give(&client->engine->host, snapshot->block);
    else if (client->owner)
        client->engine->services.events->snapshot(
            client->owner, snapshot->id, host_place(snapshot->block), host_length(snapshot->block));
}

enum outcome save_run(struct turn *turn, const struct task *task)
{
    struct storage *storage = &task_buffer(task, 0)->storage;
    if (!client_may_save(turn->client)) {
        turn->aside = &turn->client->savers;
        return OUTCOME_PARKED;
    }
    struct block *block;
    enum outcome outcome = transfer_prepare(turn, task, true, storage->size, &block);
    if (outcome != OUTCOME_DONE)
        return outcome;
    storage_transfer(turn->work, storage, 0, storage->size, block ? block->address : 0, false);
    session_of(turn->client)->snapshots[turn->client->snapshots++] = block;
    turn->client->saving = true;
    VECTOR_PUSH(&turn->submission->follow_ups,
                (struct follow_up){deliver, *(uint64_t *)task_payload(task), .block = block});
    turn->submission->closed = true;
    return OUTCOME_DONE;
}

/* A failed check drops the loop's snapshots that are still on their way. So a loop with checks
 * waits for each snapshot, and a failure in a later pass cannot lose a good one. */
enum outcome save_step(struct turn *turn, const struct task *task)
{
    enum outcome outcome = save_run(turn, task);
    return outcome == OUTCOME_DONE && turn->task->report ? OUTCOME_AWAITING : outcome;
}

void client_saved(struct client *client)
{
    struct block **snapshots = session_of(client)->snapshots;
    if (client->snapshots <= client->saving)
        return;
    host_give(&client->engine->host, snapshots[0]);
    snapshots[0] = snapshots[1];
    client->snapshots--;
    client->engine->services.retry = true;
    ready_recall(client);
}
