/* Kernels, from when they are asked for. Their tasks wait on a token, the gate, until they load. */
#include "daemon/engine/task/internal.h"

struct kernel *kernel_create(struct engine *engine, const char *name)
{
    size_t size = strlen(name) + 1;
    struct kernel *kernel = must(calloc(1, sizeof *kernel + size));
    kernel->references = 2; /* One is for kernel_resolve(). */
    kernel->engine = engine;
    kernel->gate = buffer_create(engine, &(gputask_layout){0}, 0);
    memcpy(kernel->name, name, size);
    kernel->gate->is_gate = true;
    queue_try(&kernel->gate->node.queue, GPUTASK_WRITE);
    engine->services.async_work++;
    return kernel;
}

void kernel_resolve(struct kernel *kernel, struct code *code, const struct error *error)
{
    struct buffer *gate = kernel->gate;
    kernel->gate = NULL;
    if (code) {
        kernel->code = code;
        kernel->function = code->function;
        expected_init(&kernel->expected, code);
    } else if (error) {
        kernel->failure = failure_create(error->status, "%s", error->text);
    }
    for (struct access *access = gate->node.queue.first; access; access = access->next)
        task_bind(access->task);
    buffer_leave(gate);
    buffer_release(gate, NULL);
    kernel->engine->services.async_work--;
    kernel_release(kernel);
}

bool kernel_has_loaded(const struct kernel *kernel)
{
    return kernel->function;
}

bool kernel_has_failed(const struct kernel *kernel)
{
    return kernel->failure;
}

void kernel_release(struct kernel *kernel)
{
    if (--kernel->references > 0)
        return;
    if (kernel->code)
        kernel->code->release(kernel->code);
    expected_free(&kernel->expected);
    failure_release(kernel->failure);
    free(kernel);
}

static struct kernel **kernel_of(const struct task *task)
{
    return task_payload(task);
}

struct task *kernel_task_create(struct client *client, enum task_kind_id kind,
                                struct kernel *kernel, const struct use *uses, size_t use_count,
                                size_t payload)
{
    struct task *task = task_create(client, &task_kinds[kind], kernel ? kernel->gate : NULL, uses,
                                    use_count, payload);
    *kernel_of(task) = kernel;
    if (kernel) {
        kernel->references++;
        task->name = kernel->name;
    }
    return task;
}

struct failure *kernel_task_check(const struct task *task)
{
    const struct failure *failure = (*kernel_of(task))->failure;
    return failure ? task_failure(task, failure->status, failure->text) : NULL;
}

void kernel_task_release(struct task *task)
{
    if (*kernel_of(task))
        kernel_release(*kernel_of(task));
}

void add_kernel_check(struct client *client, struct kernel *kernel)
{
    struct task *task =
        kernel_task_create(client, TASK_KERNEL_CHECK, kernel, NULL, 0, sizeof(struct kernel *));
    client_enqueue(client, task, client->open);
}
