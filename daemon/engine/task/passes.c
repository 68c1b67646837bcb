/* For the two ways of launching many passes of a loop at once: lookahead and loop kernels. */
#include "daemon/engine/task/internal.h"

uint64_t body_pass_tasks(const struct body *body)
{
    uint64_t tasks = body->counted;
    for (size_t i = 0; body->has_loop && i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        if (task_is(task, TASK_LOOP))
            tasks += body_of(task)->count * body_pass_tasks(body_of(task));
    }
    return tasks;
}

struct task *loop_placement(struct client *client, const struct task *loop, uint64_t zeroed_size,
                            uint64_t raw_size)
{
    const uint64_t sizes[] = {zeroed_size, raw_size};
    struct use *uses = must(calloc(loop->access_count + COUNT_OF(sizes), sizeof *uses));
    size_t count = 0;
    for (; count < loop->access_count; count++)
        uses[count] = (struct use){loop->accesses[count].buffer, loop->accesses[count].mode,
                                   NOT_PASSED, false};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const gputask_layout layout = {GPUTASK_U8, 1, {sizes[i]}, sizes[i]};
        if (sizes[i])
            uses[count++] = (struct use){buffer_create(client->engine, &layout, 0), GPUTASK_WRITE,
                                         NOT_PASSED, i > 0};
    }
    struct task *placement = task_create(client, &task_kinds[TASK_PLACEMENT], NULL, uses, count, 0);
    while (count > loop->access_count)
        buffer_release(uses[--count].buffer, NULL);
    free(uses);
    return placement;
}
