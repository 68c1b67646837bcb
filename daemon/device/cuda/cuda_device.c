#include "daemon/device/cuda/cuda_device.h"

#include "common/must.h"
#include "daemon/device/cuda/graph.h"
#include "daemon/device/cuda/libraries.h"
#include "daemon/device/cuda/memory.h"
#include "daemon/device/cuda/module.h"
#include "daemon/device/cuda/printing.h"
#include "daemon/device/cuda/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void cuda_close(struct device *device)
{
    struct gpu *gpu = gpu_of(device);
    if (gpu->context)
        gpu_enter(device);
    if (gpu->streams)
        streams_stop(gpu);
    if (gpu->kernels)
        kernels_destroy(gpu->kernels);
    if (gpu->context)
        driver.cuDevicePrimaryCtxRelease(gpu->handle);
    printing_destroy(gpu->printing);
    free(gpu);
}

static const struct device_ops ops = {
    .close = cuda_close,
    .poll = cuda_poll,
    .memory_map = cuda_memory_map,
    .memory_share = cuda_memory_share,
    .memory_unmap = cuda_memory_unmap,
    .host_register = cuda_host_register,
    .host_unregister = cuda_host_unregister,
    .module_load = cuda_module_load,
    .module_set = cuda_module_set,
    .module_capture = cuda_module_capture,
    .module_unload = cuda_module_unload,
    .function_find = cuda_function_find,
    .routines_load = cuda_routines_load,
    .resident_blocks = cuda_resident_blocks,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .run = cuda_run,
    .signal = cuda_signal,
    .reached = cuda_reached,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .record = cuda_record,
    .wait = cuda_wait,
    .elapsed_ns = cuda_elapsed_ns,
    .graph_create = cuda_graph_create,
    .graph_destroy = cuda_graph_destroy,
    .graph_launch = cuda_graph_launch,
};

static void read_limits(struct gpu *gpu)
{
    struct device *device = &gpu->device;
    snprintf(device->target, sizeof device->target, "sm_%u",
             gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                 gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    device->multiprocessors = gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    device->max_shared_memory =
        gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    for (int axis = 0; axis < 3; axis++) {
        device->max_grid[axis] = gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
        device->max_block[axis] = gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
    }
}

static const char *explain_refusal(CUresult result, const struct device_description *description)
{
    /* The driver says the same when it has run out of hardware queues. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return "the GPU has too many processes, or too little memory for another";
    if (description->one_process)
        return "the GPU is in exclusive-process mode, and another process has it; an administrator "
               "lets processes share it with `nvidia-smi -c DEFAULT`";
    return "cannot open the GPU";
}

static bool start(struct gpu *gpu, int ordinal, const struct device_description *description,
                  struct error *error)
{
    if (*description->unusable)
        return error_set(error, GPUTASK_UNAVAILABLE, "%s", description->unusable);
    CUresult result = driver.cuDeviceGet(&gpu->handle, ordinal);
    if (!result)
        result = driver.cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle);
    if (!driver_check(result, error, GPUTASK_UNAVAILABLE, explain_refusal(result, description)))
        return false;
    gpu_enter(&gpu->device);
    read_limits(gpu);
    gpu->kernels = kernels_create(gpu, error);
    return gpu->kernels && memory_init(gpu, error) && streams_start(gpu, error);
}

struct device *cuda_device_open(const char *name, struct error *error)
{
    struct device_description list[MAX_GPUS];
    size_t count, ordinal = 0;
    if (!device_list_gpus(list, COUNT_OF(list), &count, error))
        return NULL;
    while (ordinal < count && strcmp(list[ordinal].name, name) != 0)
        ordinal++;
    if (ordinal == count) {
        error_set(error, GPUTASK_UNAVAILABLE, "there is no device '%s': the last GPU is cuda:%zu",
                  name, count - 1);
        return NULL;
    }

    struct gpu *gpu = must(calloc(1, sizeof *gpu));
    gpu->device =
        (struct device){.ops = &ops, .memory_total = list[ordinal].memory_total, .polled = true};
    gpu->printing = printing_create();
    memcpy(gpu->device.uuid, list[ordinal].uuid, sizeof gpu->device.uuid);
    if (start(gpu, (int)ordinal, &list[ordinal], error))
        return &gpu->device;
    cuda_close(&gpu->device);
    return NULL;
}
