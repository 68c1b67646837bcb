#include "daemon/device/cuda/launch.h"

#include <string.h>

void launch_of_builtin(struct launch *launch, CUfunction function, const void *parameter)
{
    launch->values[0] = (void *)parameter;
    launch->params = (CUDA_KERNEL_NODE_PARAMS){
        .func = function,
        .gridDimX = 1,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = 1,
        .blockDimY = 1,
        .blockDimZ = 1,
        .kernelParams = launch->values,
    };
}

static void launch_of_span(struct launch *launch, CUfunction function, struct span span)
{
    launch->span = span;
    launch_of_builtin(launch, function, &launch->span);
    launch->params.gridDimX = (unsigned)howmany(span.size, SPAN_BYTES);
    launch->params.blockDimX = SPAN_THREADS;
}

static struct span span_of_fill(const struct device_op *op)
{
    unsigned char element[8], pattern[8];
    memcpy(element, &op->fill.element, sizeof element);
    for (uint32_t i = 0; i < sizeof pattern; i++)
        pattern[(op->fill.to + i) % sizeof pattern] = element[i % op->fill.element_size];
    struct span span = {
        .to = op->fill.to, .size = op->fill.count * op->fill.element_size, .guard = op->guard};
    memcpy(&span.source, pattern, sizeof pattern);
    return span;
}

static void launch_of_kernel(struct launch *launch, const struct device_op *op)
{
    const struct device_function *function = op->kernel.function;
    const unsigned char *value = op->kernel.values;
    for (uint32_t i = 0; i < function->parameter_count; value += function->parameter_sizes[i++])
        launch->values[i] = (void *)value;
    launch->values[function->parameter_count] = (void *)&op->guard;

    const gputask_geometry *geometry = &op->kernel.geometry;
    launch->params = (CUDA_KERNEL_NODE_PARAMS){
        .func = kernel_of(function)->handle,
        .gridDimX = geometry->grid[0],
        .gridDimY = geometry->grid[1],
        .gridDimZ = geometry->grid[2],
        .blockDimX = geometry->block[0],
        .blockDimY = geometry->block[1],
        .blockDimZ = geometry->block[2],
        .sharedMemBytes = geometry->shared_memory,
        .kernelParams = launch->values,
    };
}

void launch_of_op(struct launch *launch, const struct kernels *kernels, const struct device_op *op)
{
    if (op->kind == DEVICE_KERNEL)
        launch_of_kernel(launch, op);
    else if (op->kind == DEVICE_COPY)
        launch_of_span(launch, kernels->copy,
                       (struct span){op->copy.to, op->copy.size, op->copy.from, op->guard});
    else if (op->kind == DEVICE_FILL)
        launch_of_span(launch, kernels->fill, span_of_fill(op));
    else
        launch_of_builtin(launch, kernels->join, NULL);
}

CUresult launch_on_stream(const struct launch *launch, CUstream stream, bool cooperative)
{
    const CUDA_KERNEL_NODE_PARAMS *p = &launch->params;
    if (cooperative)
        return driver.cuLaunchCooperativeKernel(p->func, p->gridDimX, p->gridDimY, p->gridDimZ,
                                                p->blockDimX, p->blockDimY, p->blockDimZ,
                                                p->sharedMemBytes, stream, p->kernelParams);
    return driver.cuLaunchKernel(p->func, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX,
                                 p->blockDimY, p->blockDimZ, p->sharedMemBytes, stream,
                                 p->kernelParams, NULL);
}

void op_copy(struct device_op *copy, unsigned char *values, const struct device_op *op)
{
    *copy = *op;
    if (op_values_size(op) > 0)
        copy->kernel.values = memcpy(values, op->kernel.values, op->kernel.size);
}
