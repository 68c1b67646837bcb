/* An open GPU: what the parts of this device share. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#include "common/util.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

#include <stdatomic.h>

struct gpu {
    struct device device;
    CUdevice handle;
    CUcontext context;

    struct kernels *kernels;
    struct printing *printing;
    struct streams *streams;

    atomic_bool failing; /* Set by the first thread to fail, which then writes `failure`. */
    atomic_bool failed;  /* It is written. */
    struct error failure;
};

static inline struct gpu *gpu_of(struct device *device)
{
    return CONTAINER_OF(device, struct gpu, device);
}

/* Makes the GPU's context that of the calling thread. */
static inline struct gpu *gpu_enter(struct device *device)
{
    struct gpu *gpu = gpu_of(device);
    driver.cuCtxSetCurrent(gpu->context);
    return gpu;
}

/* 0 if the driver does not know it. */
uint32_t gpu_attribute(const struct gpu *gpu, CUdevice_attribute attribute);

/* Ends the device, from any thread: nothing more is issued. The first cause is kept. */
void gpu_fail(struct gpu *gpu, const char *cause);
/* Whether the call succeeded. If not, the device ends. */
bool gpu_check(struct gpu *gpu, CUresult result);

#endif
