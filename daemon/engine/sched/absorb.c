/* Lets the turn's task do the work of the tasks that follow it in its batch, up to `absorbed`.
 *
 * They were admitted one by one, and they finish one by one. So a failure that comes to light later
 * is traced through them just as if each had been launched. */
#include "daemon/engine/sched/internal.h"

static bool is_among(const struct task *task, const struct task *first, const struct task *last)
{
    return task->batch == first->batch && task->serial >= first->serial &&
           task->serial <= last->serial;
}

static void add_grants(const struct task *first, const struct task *last, int change)
{
    for (const struct task *task = first; task != last->next; task = task->next)
        for (uint32_t i = 0; i < task->access_count; i++)
            if (task->accesses[i].claim && !task->accesses[i].waiting)
                task->accesses[i].buffer->node.queue.grants += (uint32_t)change;
}

/* The grants of those tasks have been subtracted. */
static bool waits_for_others(const struct access *access, const struct task *first,
                             const struct task *last)
{
    const struct queue *queue = &access->buffer->node.queue;
    if (!access->waiting)
        return false;
    const struct access *ahead = queue->first;
    while (ahead != access && is_among(ahead->task, first, last))
        ahead = ahead->next;
    return ahead != access || queue->grants > 0;
}

bool turn_may_absorb(const struct turn *turn, const struct task *last)
{
    const struct task *first = turn->task;
    bool may = true;
    add_grants(first, last, -1);
    for (const struct task *task = first; may && task != last->next; task = task->next) {
        may = !task->failure && task->priority == first->priority &&
              (task->state == TASK_BLOCKED || task->state == TASK_READY);
        for (uint32_t i = 0; may && i < task->access_count; i++)
            may = !task->accesses[i].buffer->storage.poison &&
                  !waits_for_others(&task->accesses[i], first, last);
    }
    add_grants(first, last, 1);
    return may;
}

void absorbed_withdraw(const struct task *first, const struct task *last)
{
    task_heap *ready = &first->client->ready;
    VECTOR(struct task *) others = {0};
    size_t in_heap = 0;
    for (struct task *task = first->next; task != last->next; task = task->next) {
        in_heap += task->state == TASK_READY;
        task->blockers++;
    }
    while (in_heap > 0) {
        struct task *task = heap_pop(ready);
        if (is_among(task, first, last))
            in_heap--;
        else
            VECTOR_PUSH(&others, task);
    }
    for (size_t i = 0; i < others.count; i++)
        ready_push(others.items[i]);
    free(others.items);
}
