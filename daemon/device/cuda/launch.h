/* Ops as kernel launches, the same for a stream and for a graph. */
#ifndef CUDA_LAUNCH_H
#define CUDA_LAUNCH_H

#include "daemon/device/cuda/builtin.h"
#include "daemon/device/cuda/module.h"

/* It points into itself and into what it was made from. */
struct launch {
    CUDA_KERNEL_NODE_PARAMS params;
    struct span span;
    void *values[MAX_PARAMETERS + 1];
};

/* For a kernel, a copy, a fill or a join. */
void launch_of_op(struct launch *launch, const struct kernels *kernels, const struct device_op *op);
/* For one thread of a kernel of builtin.cu. */
void launch_of_builtin(struct launch *launch, CUfunction function, const void *parameter);
CUresult launch_on_stream(const struct launch *launch, CUstream stream, bool cooperative);

/* The size of what an op points to. */
static inline size_t op_values_size(const struct device_op *op)
{
    return op->kind == DEVICE_KERNEL ? op->kernel.size : 0;
}

/* Copies an op, and what it points to into `values`. */
void op_copy(struct device_op *copy, unsigned char *values, const struct device_op *op);

#endif
