#include "daemon/engine/acquire.h"

#include <utlist.h>

#include "daemon/engine/state.h"

void add_acquire(struct client *client, struct buffer *buffer, gputask_mode mode, bool on_device,
                 uint64_t ticket)
{
    struct task *task = task_create(client, TASK_ACQUIRE, NULL,
                                    &(struct use){buffer, mode, NOT_PASSED, false}, 1, 0);
    struct batch *batch = batch_create(client);
    task->on_device = on_device;
    batch->completion.has_replies = true;
    client_name(client, task);
    client_flush(client);
    client_enqueue(client, task, batch);
    client_flush(client);
    batch_submit(batch, ticket);
}

enum outcome acquire_advance(struct turn *turn)
{
    struct task *task = turn->task;
    struct buffer *buffer = task->accesses[0].buffer;
    if (task->on_device || buffer->spoiled || (buffer->size && !buffer->on_host)) {
        enum outcome outcome = memory_prepare(turn, task, false);
        if (outcome == OUTCOME_DONE && !task->on_device)
            outcome = memory_write_back(turn, task, buffer);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }
    segment_flush(turn->flight);
    flight_await_buffer(turn->flight, buffer, task->accesses[0].mode);
    flight_await(turn->flight, buffer->written_back);
    buffer->acquisitions++;

    /* The task alone keeps the batch from completing, so that a cancel takes effect at once. */
    batch_release(turn->flight->batch);
    turn->flight->batch = NULL;
    return OUTCOME_AWAITING;
}

/* Only the device's copy outlives the worker. The task is the engine's own, so that it runs even if
 * the client that wrote the buffer goes now. */
static void restore_soon(struct buffer *buffer)
{
    struct client *client = client_create(buffer->engine, NULL, GPUTASK_STREAM);
    const struct use use = {buffer, GPUTASK_READ, NOT_PASSED, false};
    client->internal = true;
    client_enqueue(client, task_create(client, TASK_RESTORE, NULL, &use, 1, 0), client->open);
    client_flush(client);
    batch_submit(client->open, 0);
    client->open = NULL;
}

static void end_acquisition(struct task *task)
{
    struct buffer *buffer = task->accesses[0].buffer;
    struct engine *engine = buffer->engine;
    buffer->acquisitions--;
    if (task->state == TASK_HELD)
        LL_DELETE(buffer->held, task->accesses);
    engine->retry = true;
    if (buffer->named && task->accesses[0].mode == GPUTASK_WRITE && !task->failure &&
        !buffer->on_device)
        restore_soon(buffer);
    queue_finish(task);
    homes_review(engine);
}

void acquire_grant(struct task *task)
{
    struct buffer *buffer = task->accesses[0].buffer;
    /* A failed check may have spoiled it while the task waited. */
    if (!task->failure)
        task->failure = failure_retain(buffer->spoiled);
    if (task->failure) {
        end_acquisition(task);
        return;
    }
    if (task->accesses[0].mode == GPUTASK_WRITE && buffer->size)
        *(task->on_device ? &buffer->on_host : &buffer->on_device) = false;
    task->state = TASK_HELD;
    LL_PREPEND(buffer->held, task->accesses);
    struct batch *batch = batch_detach(task, &task->client->holds);
    if (task->on_device)
        batch->completion.shared = buffer->home->memory;
    else
        batch->completion.place = host_place(buffer->host_block);
    batch_release(batch);
}

bool client_release(struct client *client, struct buffer *buffer)
{
    for (const struct access *access = buffer->held; access; access = access->next) {
        if (access->task->client == client) {
            end_acquisition(access->task);
            return true;
        }
    }
    return false;
}

void client_each_hold(const struct client *client,
                      void (*visit)(void *context, const struct buffer *buffer), void *context)
{
    for (const struct task *task = client->holds; task; task = task->next)
        visit(context, task->accesses[0].buffer);
}

/* The process may live, and go on writing, so the memory that it was lent is never used again. */
static void write_off(struct buffer *buffer, bool on_device)
{
    if (on_device) {
        memory_dismiss(buffer);
        buffer_settle(buffer);
    } else {
        pool_condemn(&buffer->engine->host.pool, buffer->host_block);
        host_drop_copy(buffer);
    }
}

void acquisitions_drop(struct client *client)
{
    struct task *task, *next;
    DL_FOREACH_SAFE (client->holds, task, next) {
        struct buffer *buffer = task->accesses[0].buffer;
        struct error error;
        error_set(&error, GPUTASK_CANCELLED, "a client went away while it was writing %s",
                  buffer_describe(buffer).text);
        task->failure = failure_create(&error);
        if (task->accesses[0].mode == GPUTASK_WRITE && buffer->size)
            write_off(buffer, task->on_device);
        end_acquisition(task);
    }
}
