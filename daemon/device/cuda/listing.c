/* Describes the GPUs. This makes no context, and works with a driver that is too old for tasks. */
#include "daemon/device/cuda/gpu.h"
#include "daemon/device/cuda/toolkit.h"

#include <stdio.h>

static const struct {
    CUdevice_attribute attribute;
    const char *name;
} needs[] = {
    {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, "access to the host's addresses"},
    {CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, "stream-ordered writes"},
    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "stream-ordered allocation"},
};

/* Whether the GPU can run tasks. */
static bool check_usable(const struct gpu *gpu, struct error *why)
{
    uint32_t major = gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    uint32_t minor = gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

    if (major * 10 + minor < OLDEST_ARCHITECTURE)
        return error_set(why, GPUTASK_UNAVAILABLE,
                         "the GPU is too old: it has compute capability %u.%u, and tasks need 7.0 "
                         "or later",
                         major, minor);
    if (driver.version < OLDEST_DRIVER)
        return error_set(
            why, GPUTASK_UNAVAILABLE,
            "the NVIDIA driver is too old: it supports CUDA %d.%d, and tasks need CUDA "
            "12.4; install driver 550 or later",
            driver.version / 1000, driver.version % 1000 / 10);
    if (gpu_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED)
        return error_set(why, GPUTASK_UNAVAILABLE,
                         "its compute mode is 'prohibited'; an administrator changes that with "
                         "`nvidia-smi -c DEFAULT`, and restarts the daemon");
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (!gpu_attribute(gpu, needs[i].attribute))
            return error_set(why, GPUTASK_UNAVAILABLE,
                             "the driver does not offer %s, as happens under WSL2 and on some "
                             "virtual GPUs",
                             needs[i].name);
    return true;
}

static bool describe(int ordinal, struct device_description *description, struct error *error)
{
    struct gpu gpu = {0};
    CUuuid uuid;
    size_t memory = 0;
    struct error why = {0};
    CUresult result = driver.cuDeviceGet(&gpu.handle, ordinal);
    if (!result)
        result = driver.cuDeviceGetName(description->model, sizeof description->model, gpu.handle);
    if (!result)
        result = driver.cuDeviceTotalMem(&memory, gpu.handle);
    if (!result)
        result = driver.cuDeviceGetUuid(&uuid, gpu.handle);
    if (result)
        return driver_check(result, error, GPUTASK_UNAVAILABLE, "cannot describe a GPU");

    description->memory_total = memory;
    description->multiprocessors = gpu_attribute(&gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    description->one_process =
        gpu_attribute(&gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    check_usable(&gpu, &why);
    snprintf(description->unusable, sizeof description->unusable, "%.*s",
             (int)sizeof description->unusable - 1, why.text);
    snprintf(description->name, sizeof description->name, "cuda:%d", ordinal);
    /* CUDA_VISIBLE_DEVICES and NVML know a MIG instance only under this prefix. */
    char *end = stpcpy(description->uuid, strstr(description->model, " MIG ") ? "MIG" : "GPU");
    for (size_t i = 0; i < sizeof uuid.bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, sizeof "-ff", starts_group ? "-%02x" : "%02x",
                        (unsigned char)uuid.bytes[i]);
    }
    return true;
}

bool device_list_gpus(struct device_description *list, size_t capacity, size_t *count,
                      struct error *error)
{
    int found = 0;
    *count = 0;
    if (!driver_load(error) || !driver_check(driver.cuDeviceGetCount(&found), error,
                                             GPUTASK_UNAVAILABLE, "cannot count the GPUs"))
        return false;
    if (found == 0)
        return error_set(error, GPUTASK_NOT_FOUND, "CUDA finds no GPU");
    for (; *count < MIN((size_t)found, capacity); ++*count)
        if (!describe((int)*count, &list[*count], error))
            return false;
    return true;
}
