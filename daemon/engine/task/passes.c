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

struct task *loop_placement(struct client *client, const struct task *loop, uint64_t size,
                            bool replaces)
{
    struct buffer *state =
        buffer_create(client->engine, &(gputask_layout){GPUTASK_U8, 1, {size}, size}, 0);
    struct use *uses = must(calloc(loop->access_count + 1, sizeof *uses));
    for (uint32_t i = 0; i < loop->access_count; i++)
        uses[i] = (struct use){loop->accesses[i].buffer, loop->accesses[i].mode, NOT_PASSED, false};
    uses[loop->access_count] = (struct use){state, GPUTASK_WRITE, NOT_PASSED, replaces};
    struct task *placement =
        task_create(client, &task_kinds[TASK_PLACEMENT], NULL, uses, loop->access_count + 1, 0);
    buffer_release(state, NULL);
    free(uses);
    return placement;
}
