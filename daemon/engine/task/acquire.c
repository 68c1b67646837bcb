/* Lends a buffer to a client: its host copy, or a named buffer's memory on the device. The task
 * keeps the buffer until the release, so that conflicting tasks queue behind it. */
#include <utlist.h>

#include "daemon/engine/task/internal.h"

static bool is_on_device(const struct task *task)
{
    return *(bool *)task_payload(task);
}

void add_acquire(struct client *client, struct buffer *buffer, gputask_mode mode, bool on_device,
                 uint64_t ticket)
{
    const struct use use = {buffer, mode, NOT_PASSED, false};
    struct task *task = task_create(client, &task_kinds[TASK_ACQUIRE], NULL, &use, 1, sizeof(bool));
    struct batch *batch = batch_create(client);
    *(bool *)task_payload(task) = on_device;
    task->harmless = true; /* Until the client has had the buffer. */
    session_name(client, task);
    client_flush(client);
    client_enqueue(client, task, batch);
    client_flush(client);
    batch_submit(batch, ticket);
}

enum outcome acquire_run(struct turn *turn, const struct task *task)
{
    struct buffer *buffer = task->accesses[0].buffer;
    struct storage *storage = &buffer->storage;
    if (is_on_device(task) || storage->poison || (storage->size && !storage->on_host)) {
        enum outcome outcome = place(turn, task, false);
        if (outcome == OUTCOME_DONE && !is_on_device(task))
            outcome = place_on_host(turn, task, buffer);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }
    segment_flush(turn->work);
    work_await_node(turn->work, &buffer->node, task->accesses[0].mode);
    work_await(turn->work, storage->written_back);
    storage->acquisitions++;

    /* The task alone keeps the batch from completing, so that a cancel takes effect at once. */
    batch_release(turn->submission->batch);
    turn->submission->batch = NULL;
    return OUTCOME_AWAITING;
}

/* Only the device's copy outlives the worker. The task is the engine's own, so that it runs even if
 * the client that wrote the buffer goes now. */
static void restore_soon(struct buffer *buffer)
{
    struct client *client = client_create(buffer->engine, NULL);
    const struct use use = {buffer, GPUTASK_READ, NOT_PASSED, false};
    client_enqueue(client, task_create(client, &task_kinds[TASK_PLACEMENT], NULL, &use, 1, 0),
                   client->open);
    client_close(client);
}

static void end_acquisition(struct task *task)
{
    struct buffer *buffer = task->accesses[0].buffer;
    struct engine *engine = buffer->engine;
    buffer->storage.acquisitions--;
    if (task->state == TASK_ACQUIRED)
        LL_DELETE(buffer->acquired_by, task->accesses);
    engine->services.retry = true;
    if (buffer->storage.shared && task->accesses[0].mode == GPUTASK_WRITE && !task->failure &&
        !buffer->storage.on_device)
        restore_soon(buffer);
    task_finish(task);
    shared_review(&engine->device.memory, &engine->device.exec);
}

void acquire_resume(struct task *task)
{
    struct buffer *buffer = task->accesses[0].buffer;
    struct storage *storage = &buffer->storage;
    /* A failed check may have poisoned it while the task waited. */
    if (!task->failure)
        task->failure = failure_retain(storage->poison);
    if (task->failure) {
        end_acquisition(task);
        return;
    }
    if (task->accesses[0].mode == GPUTASK_WRITE && storage->size)
        *(is_on_device(task) ? &storage->on_host : &storage->on_device) = false;
    task->state = TASK_ACQUIRED;
    task->harmless = false;
    LL_PREPEND(buffer->acquired_by, task->accesses);
    struct batch *batch = batch_detach(task, &task->client->acquisitions);
    if (is_on_device(task))
        batch->completion.shared = storage->shared->area;
    else
        batch->completion.place = host_place(storage->host_block);
    batch_release(batch);
}

bool client_release(struct client *client, struct buffer *buffer)
{
    for (const struct access *access = buffer->acquired_by; access; access = access->next) {
        if (access->task->client == client) {
            end_acquisition(access->task);
            return true;
        }
    }
    return false;
}

void client_each_acquired(const struct client *client,
                          void (*visit)(void *context, const struct buffer *buffer), void *context)
{
    for (const struct task *task = client->acquisitions; task; task = task->next)
        visit(context, task->accesses[0].buffer);
}

/* The process may live, and go on writing, so the memory that it was lent is never used again. */
static void write_off(struct buffer *buffer, bool on_device)
{
    if (on_device) {
        storage_dismiss(&buffer->storage, NULL);
        buffer_settle(buffer);
    } else {
        pool_quarantine(&buffer->engine->host.pool, buffer->storage.host_block);
        host_drop_copy(&buffer->storage);
    }
}

void acquisitions_drop(struct client *client)
{
    struct task *task, *next;
    DL_FOREACH_SAFE (client->acquisitions, task, next) {
        struct buffer *buffer = task->accesses[0].buffer;
        task->failure =
            failure_create(GPUTASK_CANCELLED, "a client went away while it was writing %s",
                           buffer_describe(buffer).text);
        if (task->accesses[0].mode == GPUTASK_WRITE && buffer->storage.size)
            write_off(buffer, is_on_device(task));
        end_acquisition(task);
    }
}
