#include "daemon/device/cuda/gpu.h"

#include "daemon/device/cuda/printing.h"

uint32_t gpu_attribute(const struct gpu *gpu, CUdevice_attribute attribute)
{
    int value = 0;
    driver.cuDeviceGetAttribute(&value, attribute, gpu->handle);
    return (uint32_t)value;
}

void gpu_fail(struct gpu *gpu, const char *cause)
{
    if (atomic_exchange(&gpu->failing, true))
        return;
    error_set(&gpu->failure, GPUTASK_FAULT, "%s", cause);
    printing_fail(gpu->printing);
    atomic_store(&gpu->failed, true);
}

bool gpu_check(struct gpu *gpu, CUresult result)
{
    /* The call is not named: after a kernel's fault, whichever comes next reports it. */
    struct error error;
    if (driver_check(result, &error, GPUTASK_FAULT, "work on the GPU failed"))
        return true;
    /* The driver prints an assertion's message when it is asked to synchronize. */
    if (result == CUDA_ERROR_ASSERT)
        driver.cuStreamSynchronize(NULL);
    gpu_fail(gpu, error.text);
    return false;
}
