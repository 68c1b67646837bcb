/* Copies and fills, and what they share with launches: each is one step, and can be in a graph. */
#include "common/types.h"
#include "daemon/engine/task/internal.h"

enum outcome step_run(struct turn *turn, const struct task *task)
{
    enum outcome outcome = place(turn, task, true);
    if (outcome == OUTCOME_DONE) {
        task->kind->emit(turn, task);
        turn->client->exec.stats.tasks += task->counted;
    }
    return outcome;
}

enum duration step_duration(const struct task *task)
{
    if (!task_is(task, TASK_LAUNCH))
        return bytes_duration(task_buffer(task, 0)->storage.size);
    const struct launch_task *launch = launch_of(task);
    return timing_guess(&launch->kernel->code->timing, geometry_blocks(&launch->geometry));
}

enum outcome placement_run(struct turn *turn, const struct task *task)
{
    return place(turn, task, false);
}

void add_copy(struct client *client, struct buffer *to, struct buffer *from)
{
    const struct use uses[] = {{to, GPUTASK_WRITE, NOT_PASSED, true},
                               {from, GPUTASK_READ, NOT_PASSED, false}};
    struct task *task = task_create(client, &task_kinds[TASK_COPY], NULL, uses, COUNT_OF(uses), 0);
    task->counted = true;
    session_name(client, task);
    if (to->layout.type != from->layout.type || to->storage.size != from->storage.size) {
        struct error error;
        error_set(&error, GPUTASK_INVALID, "cannot copy %s to %s",
                  layout_describe(&from->layout).text, layout_describe(&to->layout).text);
        task->failure = task_failure(task, error.status, error.text);
    }
    session_append(client, task);
}

void copy_emit(struct turn *turn, const struct task *task)
{
    const struct storage *to = &task_buffer(task, 0)->storage;
    segment_copy(turn->work, to->address, task_buffer(task, 1)->storage.address, to->size, false);
    step_end(turn, task);
}

void add_fill(struct client *client, struct buffer *buffer, uint64_t element)
{
    const struct use use = {buffer, GPUTASK_WRITE, NOT_PASSED, true};
    struct task *task = task_create(client, &task_kinds[TASK_FILL], NULL, &use, 1, sizeof element);
    task->counted = true;
    *(uint64_t *)task_payload(task) = element;
    session_name(client, task);
    session_append(client, task);
}

void fill_emit(struct turn *turn, const struct task *task)
{
    const struct buffer *to = task_buffer(task, 0);
    if (to->storage.size == 0) {
        segment_nothing(turn->work);
    } else {
        struct device_op *op =
            segment_step(turn->work, DEVICE_FILL, true, step_duration(task), NULL);
        op->fill.to = to->storage.address;
        op->fill.count = to->layout.elements;
        op->fill.element = *(uint64_t *)task_payload(task);
        op->fill.element_size = (uint32_t)type_size(to->layout.type);
    }
    step_end(turn, task);
}
