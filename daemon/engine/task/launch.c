/* Launches of kernels: adds them, checks their geometry, and turns them into steps. */
#include <inttypes.h>

#include "common/number.h"
#include "common/types.h"
#include "daemon/engine/task/internal.h"

/* Whether it needs no binding: its kernel has loaded, takes its arguments as they are, and stores
 * into no buffer that is declared `read`. Nearly every launch takes this way. */
static inline bool launch_fits(const struct launch *launch)
{
    const struct device_function *function = launch->kernel->function;
    const struct expected *expected = &launch->kernel->expected;

    if (!function || launch->argument_count != function->parameter_count)
        return false;
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (argument_size(launch->sizes[i]) != function->parameter_sizes[i] ||
            !expected_takes(expected, i, launch->sizes[i]))
            return false;
    for (uint32_t i = 0; i < launch->use_count && !launch->generated; i++) {
        const struct use *use = &launch->uses[i];
        if (use->position == NOT_PASSED)
            continue;
        const struct address_use *address = &expected->addresses[use->position];
        if (!(address->accepted >> use->buffer->layout.type & 1) ||
            (use->mode == GPUTASK_READ && !address->read_only))
            return false;
    }
    return true;
}

void add_launch(struct client *client, const struct launch *launch)
{
    bool bound = launch_fits(launch);
    size_t variable_bytes = launch->variable_count * sizeof *launch->variables;
    size_t size_bytes = bound ? 0 : launch->argument_count * sizeof *launch->sizes;
    /* Conversion can lengthen each argument from one byte to eight. */
    size_t growth = bound ? 0 : launch->argument_count * (sizeof(uint64_t) - 1);
    struct task *task =
        kernel_task_create(client, TASK_LAUNCH, launch->kernel, launch->uses, launch->use_count,
                           sizeof(struct launch_task) + launch->run_size + variable_bytes +
                               size_bytes + launch->size + growth + launch->names_size);
    struct launch_task *copy = launch_of(task);
    for (uint64_t rest = launch->overwritten; rest; rest &= rest - 1)
        task->accesses[__builtin_ctzll(rest)].overwrites = true;
    task->counted = !launch->continues;
    task->has_checks = launch->check_position != 0;
    copy->geometry = launch->geometry;
    copy->argument_count = launch->argument_count;
    copy->size = launch->size;
    copy->variable_count = launch->variable_count;
    copy->check_position = launch->check_position;
    copy->direction_position = launch->direction_position;
    copy->names_size = launch->names_size;
    copy->generated = launch->generated;
    copy->swaps = launch->swaps;
    copy->continued = launch->continued;
    copy->run = launch->run ? memcpy(copy + 1, launch->run, launch->run_size) : NULL;
    copy->variables = (struct variable *)((char *)(copy + 1) + launch->run_size);
    copy->sizes = (uint32_t *)(copy->variables + launch->variable_count);
    copy->values = (unsigned char *)copy->sizes + size_bytes;
    if (variable_bytes)
        memcpy(copy->variables, launch->variables, variable_bytes);
    if (size_bytes)
        memcpy(copy->sizes, launch->sizes, size_bytes);
    if (launch->size)
        memcpy(copy->values, launch->values, launch->size);
    if (launch->names_size)
        memcpy(copy->values + launch->size, launch->names, launch->names_size);

    session_of(client)->numbered -= launch->continues;
    session_name(client, task);
    if (launch->continued)
        client_label(client, task->label);
    if (!bound)
        launch_bind(task);
    session_append(client, task);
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

struct failure *launch_check(const struct task *task)
{
    const struct launch_task *launch = launch_of(task);
    const struct kernel *kernel = launch->kernel;
    struct error error;
    if (task->failure)
        return failure_retain(task->failure);
    if (kernel->failure)
        return kernel_task_check(task);
    return check_geometry(&launch->geometry, kernel->engine->device.exec.device, kernel->function,
                          &error)
               ? NULL
               : task_failure(task, error.status, error.text);
}

void variables_set(const struct turn *turn, unsigned char *values, const struct variable *variables,
                   size_t count)
{
    for (size_t i = 0; i < count && task_is(turn->task, TASK_PLAN_RUN); i++) {
        const struct plan_task *run = plan_task_of(turn->task);
        const struct variable *slot = &variables[i];
        const struct variable *given =
            variable_find(run->variables, run->variable_count, slot->number);
        if (!given)
            continue;
        uint64_t bits = given->value;
        if (slot->converted) /* The run's check has seen that this succeeds. */
            number_convert(&bits, slot->type, slot->converted);
        memcpy(values + slot->value, &bits,
               type_size(slot->converted ? slot->converted : slot->type));
    }
}

static void add_kernel(struct turn *turn, const struct task *task, uint64_t blocks)
{
    const struct launch_task *launch = launch_of(task);
    struct timing *timing = &launch->kernel->code->timing;
    unsigned char *values =
        segment_kernel(turn->work, launch->kernel->function, &launch->geometry, launch->values,
                       launch->size, timing_guess(timing, blocks), timing);
    for (uint32_t i = 0; i < task->access_count; i++) {
        uint32_t position = task->accesses[i].position;
        if (position == NOT_PASSED)
            continue;
        device_address address;
        memcpy(&address, values + position, sizeof address);
        address += task_buffer(task, i)->storage.address;
        memcpy(values + position, &address, sizeof address);
    }
    if (launch->check_position) {
        /* A gputask::check. Its site tells this map from the others of its loop or plan. */
        const uint64_t check[] = {report_address(turn->task),
                                  task->number - task_outermost(turn->task)->number};
        memcpy(values + launch->check_position, check, sizeof check);
    }
    if (launch->direction_position)
        values[launch->direction_position] = session_of(turn->client)->ran_backwards ^= true;
    variables_set(turn, values, launch->variables, launch->variable_count);
}

void launch_emit(struct turn *turn, const struct task *task)
{
    uint64_t blocks = geometry_blocks(&launch_of(task)->geometry);
    if (blocks)
        add_kernel(turn, task, blocks);
    else
        segment_nothing(turn->work);
    step_end(turn, task);
}
