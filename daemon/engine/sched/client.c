/* A client's tasks, from their arrival to their admission or cancellation. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

/* A group of large tasks is admitted early, so that unadmitted ones cannot fill the room. */
enum { GROUP_BYTES = ROOM_WHILE_READY / 2 };

static void open_batch(struct client *client)
{
    client->open = batch_create(client);
    client->group.tasks = client->group.bytes = 0;
    client->group.size = client->exec.executor->first_segment;
}

void client_init(struct client *client, struct engine *engine, void *owner)
{
    *client = (struct client){
        .engine = engine,
        .owner = owner,
        .exec = {.executor = &executors[GPUTASK_STREAM], .serial = next_stamp()},
    };
    pace_init(client);
    open_batch(client);
    DL_APPEND(engine->clients, client);
    engine->services.clients++;
}

void client_choose_executor(struct client *client, gputask_executor executor)
{
    client->exec.executor = &executors[executor];
    client->group.size = client->exec.executor->first_segment;
}

const struct client_stats *client_stats(const struct client *client)
{
    return &client->exec.stats;
}

void client_trace(struct client *client)
{
    client->exec.traced = true;
    client->exec.executor = &executors[GPUTASK_STREAM];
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

bool client_make_room(struct client *client)
{
    if (client->charge < (client->ready.count ? ROOM_WHILE_READY : ROOM))
        return true;
    /* Admitting them now would make segments depend on timing, so it is the last resort. */
    if (client->ready.count == 0)
        client_flush(client);
    return false;
}

void client_enqueue(struct client *client, struct task *task, struct batch *batch)
{
    task->batch = batch_retain(batch);
    client->charge += task->charge;
    DL_APPEND(batch->tasks, task);
    if (!client->unadmitted)
        client->unadmitted = task;
    client->group.bytes += task->charge;
    if (++client->group.tasks < client->group.size && client->group.bytes < GROUP_BYTES)
        return;
    task->cuts = true;
    client->group.tasks = client->group.bytes = 0;
    client->group.size = MIN(2 * client->group.size, SEGMENT_STEPS);
    client_flush(client);
}

void client_flush(struct client *client)
{
    for (struct task *task = client->unadmitted; task; task = task->next)
        task_admit(task);
    client->unadmitted = NULL;
}

void client_submit(struct client *client, uint64_t ticket)
{
    struct batch *batch = client->open;
    client_flush(client);
    open_batch(client);
    batch_submit(batch, ticket);
}

void task_abandon(struct task *task, struct failure *failure)
{
    struct client *client = task->client;
    client_flush(client);
    if (!task->failure)
        task->failure = failure_retain(failure);
    if (task->state == TASK_PARKED)
        client->engine->services.retry = true;
    if (task->state == TASK_ASIDE)
        ready_recall_all(client);
    if (task->state == TASK_STARVED)
        ready_push(task);
    client_wake(client);
    if (task->kind->refuse)
        task->kind->refuse(task);

    struct batch *batch = batch_detach(task, &client->abandoned);
    batch_fail(batch, task);
    batch_release(batch);
}

static void fail_batch(struct batch *batch, struct failure *failure)
{
    struct task *task, *next;
    batch_retain(batch);
    DL_FOREACH_SAFE (batch->tasks, task, next)
        if (!task->kind->outlasts_cancel || !task->kind->outlasts_cancel(task))
            task_abandon(task, failure);
    batch_release(batch);
}

void client_fail_batches(struct client *client, uint64_t ticket, struct failure *failure)
{
    struct submission *submission;
    struct batch *batch, *next;
    client_flush(client);
    DL_FOREACH (client->engine->submissions, submission)
        if (submission->client == client)
            submission->abandoned |=
                submission->batch ? ticket == 0 || submission->batch->completion.ticket == ticket
                                  : !client->owner;
    if (ticket == 0) {
        DL_FOREACH_SAFE (client->batches, batch, next)
            fail_batch(batch, failure);
    } else {
        HASH_FIND(hh, client->by_ticket, &ticket, sizeof ticket, batch);
        if (batch)
            fail_batch(batch, failure);
    }
}

void client_close(struct client *client)
{
    client_flush(client);
    batch_submit(client->open, 0);
    client->open = NULL;
    client->exec.gone = true;
    client_wake(client);
}

bool client_is_gone(const struct client *client)
{
    return !client->owner && !client->abandoned && !client->exec.works && !client->batches;
}

void client_destroy(struct client *client)
{
    struct engine *engine = client->engine;
    exec_forget(&engine->device.exec, &client->exec);
    DL_DELETE(engine->clients, client);
    engine->services.clients--;
    free(client->ready.items);
    free(client->savers.items);
    free(client->deferred.items);
}
