/* Fits tasks to their kernels, which may load only after the tasks have been queued.
 *
 * A kernel can store into a buffer that was declared `read`. Such an access is *promoted*: it is
 * ordered and kept coherent as a write, but a failure does not spoil its buffer. Until its kernel
 * has loaded, a task is *unbound*, and every `read` whose address it passes is promoted. Binding
 * checks the arguments and takes back the promotions that are not needed. It cannot be the other
 * way round, since later readers would have run by then. */
#ifndef ENGINE_BINDING_H
#define ENGINE_BINDING_H

#include "daemon/engine/kernel.h"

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

/* For a launch that has its name, and is new or unbound. */
void launch_bind(struct task *task);
/* For a new loop, or a new task with a plan: takes the promotions of the tasks within. */
void task_inherit(struct task *task);
/* Binds an unbound task, and the tasks within it, as far as their kernels have loaded. Tasks that
 * it no longer holds up become ready. */
void task_bind(struct task *task);
/* Whether its accesses may still change. */
bool task_may_weaken(const struct task *task);

#endif
