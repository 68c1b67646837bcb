#include "daemon/engine/kernel.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/engine/binding.h"
#include "daemon/engine/queue.h"
#include "daemon/engine/state.h"

struct kernel *kernel_create(struct engine *engine, const char *name)
{
    size_t size = strlen(name) + 1;
    struct kernel *kernel = must(calloc(1, sizeof *kernel + size));
    kernel->references = 2; /* One is for kernel_resolve(). */
    kernel->engine = engine;
    kernel->gate = buffer_create(engine, &(gputask_layout){0}, 0);
    memcpy(kernel->name, name, size);
    kernel->gate->is_gate = true;
    queue_close(kernel->gate);
    engine->errands++;
    return kernel;
}

void kernel_resolve(struct kernel *kernel, const struct code *code, const struct error *error)
{
    struct buffer *gate = kernel->gate;
    kernel->gate = NULL;
    if (code) {
        kernel->code = code;
        kernel->function = code->function;
        kernel->timing = timing_of(&kernel->engine->timings, code->function);
        expected_init(&kernel->expected, code);
    } else if (error) {
        kernel->failure = failure_create(error);
    }
    for (struct access *access = gate->first_waiting; access; access = access->next)
        task_bind(access->task);
    queue_leave(gate);
    buffer_release(gate, NULL);
    kernel->engine->errands--;
    kernel_release(kernel);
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

static bool check_axis(const gputask_geometry *geometry, int axis, const struct device *device,
                       const struct device_function *function, struct error *error)
{
    uint32_t grid = geometry->grid[axis], block = geometry->block[axis];
    char name = "xyz"[axis];
    if (block == 0 || block > device->max_block[axis])
        return error_set(error, GPUTASK_INVALID,
                         "the block has %u threads in %c, and the device allows 1 to %u", block,
                         name, device->max_block[axis]);
    if (grid > device->max_grid[axis])
        return error_set(error, GPUTASK_INVALID,
                         "the grid has %u blocks in %c, and the device allows %u", grid, name,
                         device->max_grid[axis]);
    if (function->required_block[axis] && block != function->required_block[axis])
        return error_set(error, GPUTASK_INVALID,
                         "the block has %u threads in %c, and the kernel requires %u", block, name,
                         function->required_block[axis]);
    if (function->cluster[axis] && grid % function->cluster[axis])
        return error_set(error, GPUTASK_INVALID,
                         "the grid has %u blocks in %c, which is no multiple of the cluster's %u",
                         grid, name, function->cluster[axis]);
    return true;
}

static bool check_geometry(const gputask_geometry *geometry, struct device *device,
                           const struct device_function *function, struct error *error)
{
    for (int axis = 0; axis < 3; axis++)
        if (!check_axis(geometry, axis, device, function, error))
            return false;
    uint32_t threads = geometry->block[0] * geometry->block[1] * geometry->block[2];
    if (threads > function->max_threads)
        return error_set(error, GPUTASK_INVALID,
                         "the block has %u threads, and the kernel allows %u", threads,
                         function->max_threads);
    if (geometry->shared_memory > function->max_shared_memory)
        return error_set(error, GPUTASK_INVALID,
                         "it asks for %u bytes of shared memory, and the device allows it %u",
                         geometry->shared_memory, function->max_shared_memory);
    if (geometry->flags == 0)
        return true;
    if (geometry->flags != GPUTASK_COOPERATIVE)
        return error_set(error, GPUTASK_INVALID, "unknown launch flags %#x", geometry->flags);
    /* The count of resident blocks takes no account of clusters. */
    if (function->cluster[0])
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "a kernel with clusters cannot be launched cooperatively");
    uint64_t most =
        device->ops->resident_blocks(device, function, threads, geometry->shared_memory);
    if (geometry_blocks(geometry) > most)
        return error_set(error, GPUTASK_INVALID,
                         "the cooperative launch has %" PRIu64
                         " blocks, and the device runs %" PRIu64 " at once",
                         geometry_blocks(geometry), most);
    return true;
}

struct failure *kernel_check(const struct task *task)
{
    const struct kernel *kernel = task->kernel;
    struct error error;
    if (task->failure)
        return failure_retain(task->failure);
    if (kernel->failure)
        error_set(&error, kernel->failure->status, "%s", kernel->failure->text);
    else if (task->kind != TASK_KERNEL ||
             check_geometry(&task->launch.geometry, kernel->engine->device, kernel->function,
                            &error))
        return NULL;
    return task_failure(task, &error);
}

bool launch_is_graphable(const struct task *task)
{
    return !task->launch.geometry.flags && !task->kernel->function->cluster[0];
}
