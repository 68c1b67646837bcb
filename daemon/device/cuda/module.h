/* Modules and their kernels. */
#ifndef CUDA_MODULE_H
#define CUDA_MODULE_H

#include <pthread.h>

#include "daemon/device/cuda/gpu.h"

enum { MAX_PARAMETERS = 4096 };

/* A guarded one has a last parameter, for the guard, that `function` does not count. */
struct kernel {
    struct device_function function;
    CUfunction handle;
    CUmodule module;
    struct kernel *next;
    uint32_t parameter_sizes[];
};

struct kernels {
    /* Those of builtin.cu. A pair is for f32 and f64. */
    CUfunction copy, fill, join, transpose[2], substitute[2];
    pthread_mutex_t lock; /* For `found`. */
    struct kernel *found;
};

static inline const struct kernel *kernel_of(const struct device_function *function)
{
    return CONTAINER_OF(function, const struct kernel, function);
}

struct kernels *kernels_create(struct gpu *gpu, struct error *error);
void kernels_destroy(struct kernels *kernels);

/* As in device_ops. */
struct device_module *cuda_module_load(struct device *device, const void *image, size_t size,
                                       struct error *error);
const struct device_function *cuda_function_find(struct device *device,
                                                 struct device_module *module, const char *symbol,
                                                 struct error *error);
bool cuda_module_set(struct device *device, struct device_module *module, const char *symbol,
                     device_address address, struct error *error);
void cuda_module_unload(struct device *device, struct device_module *module);
uint64_t cuda_resident_blocks(struct device *device, const struct device_function *function,
                              uint32_t threads, uint32_t shared_memory);

#endif
