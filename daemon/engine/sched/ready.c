/* The tasks that have all their buffers, and the clients that are due a turn. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

inline void client_wake(struct client *client)
{
    if (!client->prev_turn)
        DL_APPEND2(client->engine->turns, client, prev_turn, next_turn);
}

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

void ready_insert(struct task *task, uint64_t order)
{
    heap_insert(&task->client->ready, task, order);
    task->state = TASK_READY;
    client_wake(task->client);
}

void ready_push(struct task *task)
{
    ready_insert(task, task->serial);
}

/* Parked tasks are all tried again together. Where any number wait for what only one can have, that
 * would be quadratic. So those are set aside, and recalled one at a time: when it comes free, and
 * after each task of a turn that leaves it free. */
void ready_park(struct task *task, task_heap *aside)
{
    task->state = aside ? TASK_ASIDE : TASK_PARKED;
    if (aside)
        heap_insert(aside, task, task->serial);
    else
        VECTOR_PUSH(&task->client->engine->parked, task);
}

void ready_unpark(struct engine *engine)
{
    for (size_t i = 0; i < engine->parked.count; i++)
        ready_push(engine->parked.items[i]);
    engine->parked.count = 0;
}

void ready_recall(struct client *client)
{
    if (client->savers.count && client_may_save(client))
        ready_push(heap_pop(&client->savers));
    if (client->deferred.count && !client->engine->device.alloc_waiter)
        ready_push(heap_pop(&client->deferred));
}

void ready_recall_all(struct client *client)
{
    while (client->savers.count)
        ready_push(heap_pop(&client->savers));
    while (client->deferred.count)
        ready_push(heap_pop(&client->deferred));
}

void alloc_waiter_clear(struct engine *engine)
{
    struct device_state *device = &engine->device;
    device->alloc_waiter = NULL;
    if (!device->deferred)
        return;
    engine->services.retry = true;
    device->deferred = false;
    for (struct client *client = engine->clients; client; client = client->next) {
        ready_recall(client);
        device->deferred |= client->deferred.count > 0;
    }
}
