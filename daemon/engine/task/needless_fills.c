/* A buffer that is made within a loop is zeroed in each pass. If the next task that uses it stores
 * into all of it, that fill is dropped, which also lets the maps on either side be fused.
 *
 * A plan keeps its fills, since its runs may bind two recorded buffers to one. */
#include "daemon/engine/task/internal.h"

static bool stores_all(const struct task *task, const struct buffer *buffer)
{
    bool stores = task_is(task, TASK_LAUNCH) && task->counted < UINT8_MAX;
    for (uint32_t i = 0; stores && i < task->access_count; i++)
        stores = task->accesses[i].buffer != buffer || task->accesses[i].overwrites ||
                 task->accesses[i].replaces;
    return stores;
}

/* The map now does for the buffer what the fill did: it ends its poison. */
static void take_over(struct task *map, const struct buffer *buffer)
{
    for (uint32_t i = 0; i < map->access_count; i++)
        map->accesses[i].replaces |= map->accesses[i].buffer == buffer;
    map->counted++;
}

void body_drop_needless_fills(struct body *body)
{
    struct task **tasks = body->tasks.items;
    uint64_t stamp = next_stamp();
    size_t kept = 0;
    /* Going backwards, `in_task` has the number of each buffer's next user. */
    for (size_t i = body->tasks.count; i-- > 0;) {
        const struct buffer *filled =
            task_is(tasks[i], TASK_FILL) ? tasks[i]->accesses->buffer : NULL;
        struct task *next = filled && filled->node.in_task.stamp == stamp
                                ? tasks[filled->node.in_task.index]
                                : NULL;
        if (next && stores_all(next, filled)) {
            take_over(next, filled);
            task_free(tasks[i]);
            tasks[i] = NULL;
        }
        for (uint32_t j = 0; tasks[i] && j < tasks[i]->access_count; j++)
            tasks[i]->accesses[j].buffer->node.in_task = (struct listing){stamp, (uint32_t)i};
    }
    for (size_t i = 0; i < body->tasks.count; i++)
        if (tasks[i])
            tasks[kept++] = tasks[i];
    body->tasks.count = kept;
}
