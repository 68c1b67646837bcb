/* Kernels, from when they are asked for, and the checks of a launch. */
#ifndef ENGINE_KERNEL_H
#define ENGINE_KERNEL_H

#include "daemon/engine/arguments.h"

struct kernel {
    size_t references;
    struct engine *engine;
    struct buffer *gate; /* A token that is held while it loads; then NULL. */
    const struct device_function *function;
    const struct code *code;
    struct expected expected;
    struct timing *timing;
    struct failure *failure;
    char name[];
};

static inline struct kernel *kernel_retain(struct kernel *kernel)
{
    kernel->references++;
    return kernel;
}

static inline uint64_t geometry_blocks(const gputask_geometry *geometry)
{
    return (uint64_t)geometry->grid[0] * geometry->grid[1] * geometry->grid[2];
}

/* Why the task's kernel or library did not load, or cannot be launched so; or NULL. It is
 * bound. */
struct failure *kernel_check(const struct task *task);
/* For a launch that passed its check. */
bool launch_is_graphable(const struct task *task);

#endif
