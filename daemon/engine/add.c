/* Makes the tasks that do one thing on the device. */
#include "common/types.h"
#include "daemon/engine/binding.h"
#include "daemon/engine/state.h"

void add_launch(struct client *client, const struct launch *launch)
{
    size_t variable_bytes = launch->variable_count * sizeof *launch->variables;
    bool bound = launch_fits(launch);
    size_t size_bytes = bound ? 0 : launch->argument_count * sizeof *launch->sizes;
    size_t value_bytes = launch->size + (bound ? 0 : arguments_growth(launch->argument_count));
    struct task *task =
        task_create(client, TASK_KERNEL, launch->kernel, launch->uses, launch->use_count,
                    variable_bytes + size_bytes + value_bytes + launch->names_size);
    task->counted = !launch->continues;
    task->variable_count = launch->variable_count;
    task->variables = task_extra(task);
    task->launch.geometry = launch->geometry;
    task->launch.argument_count = launch->argument_count;
    task->launch.size = launch->size;
    task->launch.sizes = (uint32_t *)(task->variables + launch->variable_count);
    task->launch.values = (unsigned char *)task->launch.sizes + size_bytes;
    task->launch.generated = launch->generated;
    task->launch.check_position = launch->check_position;
    task->launch.names_size = launch->names_size;
    if (launch->names_size)
        memcpy(task->launch.values + launch->size, launch->names, launch->names_size);
    if (variable_bytes)
        memcpy(task->variables, launch->variables, variable_bytes);
    if (size_bytes)
        memcpy(task->launch.sizes, launch->sizes, size_bytes);
    if (launch->size)
        memcpy(task->launch.values, launch->values, launch->size);
    client->numbered -= launch->continues;
    client_name(client, task);
    if (launch->continued)
        client_label(client, task->label);
    if (!bound)
        launch_bind(task);
    client_append(client, task);
}

void add_kernel_check(struct client *client, struct kernel *kernel)
{
    client_enqueue(client, task_create(client, TASK_CHECK, kernel, NULL, 0, 0), client->open);
}

void add_copy(struct client *client, struct buffer *to, struct buffer *from)
{
    const struct use uses[] = {{to, GPUTASK_WRITE, NOT_PASSED, true},
                               {from, GPUTASK_READ, NOT_PASSED, false}};
    struct task *task = task_create(client, TASK_COPY, NULL, uses, COUNT_OF(uses), 0);
    task->counted = true;
    client_name(client, task);
    if (to->layout.type != from->layout.type || to->size != from->size) {
        struct error error;
        error_set(&error, GPUTASK_INVALID, "cannot copy %s to %s",
                  layout_describe(&from->layout).text, layout_describe(&to->layout).text);
        task->failure = task_failure(task, &error);
    }
    client_append(client, task);
}

void add_fill(struct client *client, struct buffer *buffer, uint64_t element)
{
    const struct use use = {buffer, GPUTASK_WRITE, NOT_PASSED, true};
    struct task *task = task_create(client, TASK_FILL, NULL, &use, 1, 0);
    task->counted = true;
    task->element = element;
    client_add(client, task);
}

void add_refusal(struct client *client, const struct error *error, const struct use *uses,
                 size_t count)
{
    struct task *task = task_create(client, TASK_REFUSAL, NULL, uses, count, 0);
    client_name(client, task);
    task->failure = task->label ? task_failure(task, error) : failure_create(error);
    client_append(client, task);
}
