#include "daemon/engine/queue.h"

#include <utlist.h>

#include "daemon/engine/binding.h"
#include "daemon/engine/exchange.h"
#include "daemon/engine/state.h"

static inline void heap_insert(task_heap *heap, struct task *task, uint64_t order)
{
    struct ranked entry = {(uint64_t)(GPUTASK_HIGH - task->priority) << 62 | order, task};
    VECTOR_RESERVE(heap, heap->count + 1);
    struct ranked *items = heap->items;
    size_t at = heap->count++;
    for (; at > 0 && items[(at - 1) / 2].rank > entry.rank; at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = entry;
}

struct task *heap_pop(task_heap *heap)
{
    struct ranked *items = heap->items;
    size_t count = --heap->count, at = 0;
    struct task *first = items[0].task;
    struct ranked last = items[count];
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && items[child + 1].rank < items[child].rank;
        if (last.rank < items[child].rank)
            break;
        items[at] = items[child];
        at = child;
    }
    items[at] = last;
    return first;
}

static void make_ready(struct task *task, uint64_t order)
{
    heap_insert(&task->client->ready, task, order);
    task->state = TASK_READY;
    client_wake(task->client);
}

void ready_push(struct task *task)
{
    make_ready(task, task->serial);
}

void ready_push_last(struct task *task)
{
    make_ready(task, ++task->client->engine->stamps);
}

/* Accumulations take turns here. On the device they still run side by side. */
static inline bool grant(struct buffer *buffer, uint8_t mode)
{
    if (buffer->holders > 0 && (mode != GPUTASK_READ || buffer->held_mode != GPUTASK_READ))
        return false;
    buffer->holders++;
    buffer->held_mode = mode;
    return true;
}

void queue_close(struct buffer *buffer)
{
    grant(buffer, GPUTASK_WRITE);
}

void queue_admit(struct task *task)
{
    if (task->unbound)
        task_bind(task);
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct access *access = &task->accesses[i];
        struct buffer *buffer = access->buffer;
        if (buffer->named && is_declared_write(access))
            home_begin_write(buffer);
        if (!access->claim || (!buffer->first_waiting && grant(buffer, access->claim)))
            continue;
        if (buffer->first_waiting)
            buffer->last_waiting->next = access;
        else
            buffer->first_waiting = access;
        buffer->last_waiting = access;
        access->waiting = true;
        task->blockers++;
    }
    if (task->blockers == 0)
        ready_push(task);
}

static inline void grant_waiting(struct buffer *buffer)
{
    struct access *access = buffer->first_waiting;
    for (; access && grant(buffer, access->claim); access = access->next) {
        access->waiting = false;
        if (--access->task->blockers == 0)
            ready_push(access->task);
    }
    buffer->first_waiting = access;
}

inline void queue_leave(struct buffer *buffer)
{
    if (--buffer->holders == 0)
        grant_waiting(buffer);
}

void queue_weaken(const struct access *access)
{
    if (!access->waiting)
        access->buffer->held_mode = GPUTASK_READ;
    grant_waiting(access->buffer);
}

static void spoil(struct task *task)
{
    /* An acquisition has written nothing until the client has had it. */
    if (task->kind == TASK_ACQUIRE && task->state != TASK_HELD)
        return;
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct buffer *buffer = task->accesses[i].buffer;
        if (is_declared_write(&task->accesses[i]) && !buffer->spoiled)
            buffer->spoiled = failure_retain(task->failure);
    }
}

/* A promoted read does not mark a named buffer as torn, so that it outlives a fault. But one that
 * was all zeros may now be so no longer. */
static void end_named_write(const struct access *access)
{
    struct buffer *buffer = access->buffer;
    if (access->promoted) {
        if (!buffer->on_device || !buffer->home->contents ||
            *buffer->home->contents != CONTENTS_ZERO)
            return;
        home_begin_write(buffer);
    }
    home_end_write(buffer);
}

void queue_finish(struct task *task)
{
    struct client *client = task->client;
    struct batch *batch = task->batch;
    if (task->failure) {
        spoil(task);
        if (batch)
            batch_fail(batch, task);
    }
    if (client->engine->memory.hungry == task)
        memory_satisfy(client->engine);
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (access->buffer->named && access->mode != GPUTASK_READ)
            end_named_write(access);
        if (access->claim)
            queue_leave(access->buffer);
    }
    struct task **list = batch                      ? &batch->tasks
                         : task->state == TASK_HELD ? &client->holds
                                                    : &client->abandoned;
    DL_DELETE(*list, task);
    client->charge -= task->charge;
    task_finish(task);
    if (batch)
        batch_release(batch);
}

void task_park(struct task *task)
{
    task->state = TASK_PARKED;
    VECTOR_PUSH(&task->client->engine->parked, task);
}

void queue_unpark(struct engine *engine)
{
    for (size_t i = 0; i < engine->parked.count; i++)
        ready_push(engine->parked.items[i]);
    engine->parked.count = 0;
}

void task_set_aside(struct task *task, task_heap *heap)
{
    task->state = TASK_ASIDE;
    heap_insert(heap, task, task->serial);
}

void queue_recall(struct client *client)
{
    if (client->savers.count && exchange_may_save(client))
        ready_push(heap_pop(&client->savers));
    if (client->deferred.count && !client->engine->memory.hungry)
        ready_push(heap_pop(&client->deferred));
}

void queue_recall_all(struct client *client)
{
    while (client->savers.count)
        ready_push(heap_pop(&client->savers));
    while (client->deferred.count)
        ready_push(heap_pop(&client->deferred));
}
