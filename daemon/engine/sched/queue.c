/* Puts tasks into the queues of their buffers, and takes them out again.
 *
 * A task that is refused, fails or is cancelled keeps its place, and at its turn poisons what it
 * was to write. So failures too happen in program order. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

void task_admit(struct task *task)
{
    task_bind(task);
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct access *access = &task->accesses[i];
        struct buffer *buffer = access->buffer;
        if (buffer->storage.shared && is_declared_write(access))
            shared_begin_write(&buffer->storage);
        if (access->claim)
            task->blockers += queue_join(&buffer->node.queue, access);
    }
    if (task->blockers == 0)
        ready_push(task);
}

static inline void grant_waiting(struct buffer *buffer)
{
    for (const struct access *access; (access = queue_advance(&buffer->node.queue));)
        if (--access->task->blockers == 0)
            ready_push(access->task);
}

inline void buffer_leave(struct buffer *buffer)
{
    if (--buffer->node.queue.grants == 0)
        grant_waiting(buffer);
}

void access_weaken(const struct access *access)
{
    if (!access->waiting)
        access->buffer->node.queue.granted_mode = GPUTASK_READ;
    grant_waiting(access->buffer);
}

static void poison_outputs(struct task *task)
{
    for (uint32_t i = 0; !task->harmless && i < task->access_count; i++) {
        struct storage *storage = &task->accesses[i].buffer->storage;
        if (is_declared_write(&task->accesses[i]) && !storage->poison)
            storage->poison = failure_retain(task->failure);
    }
}

/* A promoted read is not counted as a pending write, so that its named buffer survives a fault. But
 * the kernel may have stored into a buffer that was recorded as all zeros. */
static void end_named_write(const struct access *access)
{
    struct storage *storage = &access->buffer->storage;
    if (access->promoted) {
        const _Atomic uint32_t *contents = storage->shared->contents;
        if (!storage->on_device || !contents || *contents != CONTENTS_ZERO)
            return;
        shared_begin_write(storage);
    }
    shared_end_write(storage);
}

void task_finish(struct task *task)
{
    struct client *client = task->client;
    struct batch *batch = task->batch;
    if (task->failure) {
        poison_outputs(task);
        if (batch)
            batch_fail(batch, task);
    }
    if (client->engine->device.alloc_waiter == task)
        alloc_waiter_clear(client->engine);
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (access->buffer->storage.shared && access->mode != GPUTASK_READ)
            end_named_write(access);
        if (access->claim)
            buffer_leave(access->buffer);
    }
    struct task **list = batch                          ? &batch->tasks
                         : task->state == TASK_ACQUIRED ? &client->acquisitions
                                                        : &client->abandoned;
    DL_DELETE(*list, task);
    client->charge -= task->charge;
    task_release(task);
    if (batch)
        batch_release(batch);
}
