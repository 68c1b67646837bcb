/* A driver with which a whole worker starts, loads modules and finishes tasks, though it runs
 * nothing. Its kernels have no parameters.
 *
 *   GPUTASK_TEST_CUDA_GPUS  The GPUs, such as "90,61": each an architecture, perhaps followed by
 *                           " mig", " wsl", " prohibited" or " exclusive".
 *   GPUTASK_TEST_CUDA_INIT  What cuInit() returns, if not success.
 *   GPUTASK_TEST_GPUS       A folder. A context on an exclusive GPU locks it.
 *
 * Built with BEFORE_CUDA_12, it is the driver of CUDA 11.4, which has no cuGetProcAddress_v2. */
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "common/util.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Where the GPU's description starts, or NULL. */
static const char *gpu_text(CUdevice device)
{
    const char *text = getenv("GPUTASK_TEST_CUDA_GPUS");
    for (; text && device > 0; device--)
        if ((text = strchr(text, ',')))
            text++;
    return text;
}

static bool gpu_is(CUdevice device, const char *word)
{
    const char *text = gpu_text(device);
    return memmem(text, strcspn(text, ","), word, strlen(word));
}

CUresult cuInit(unsigned flags)
{
    const char *result = getenv("GPUTASK_TEST_CUDA_INIT");
    return result ? (CUresult)strtol(result, NULL, 10) : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = BEFORE_CUDA_12 ? 11040 : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    *text = "the mock's refusal";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **text)
{
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "error %d", result);
    *text = name;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    for (*count = 0; gpu_text(*count);)
        ++*count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Mock%s", gpu_is(device, "mig") ? " MIG 1g.10gb" : "");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    memset(uuid, 0x11 * (device + 1), sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = (size_t)8 << 30;
    return CUDA_SUCCESS;
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
    int architecture = (int)strtol(gpu_text(device), NULL, 10);

    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return architecture % 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        if (gpu_is(device, "prohibited"))
            return CU_COMPUTEMODE_PROHIBITED;
        return gpu_is(device, "exclusive") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
        return !gpu_is(device, "wsl");
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 8;
    default:
        return 1024;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    *value = attribute_of(device, attribute);
    return CUDA_SUCCESS;
}

#if !BEFORE_CUDA_12
static CUresult succeed(void)
{
    return CUDA_SUCCESS;
}

/* For all functions whose first argument receives a handle or an address. */
static CUresult make(uint64_t *handle)
{
    static _Atomic uint64_t count;
    *handle = ++count << 32;
    return CUDA_SUCCESS;
}

static CUresult retain_context(uint64_t *context, CUdevice device)
{
    const char *folder = getenv("GPUTASK_TEST_GPUS");
    if (folder && gpu_is(device, "exclusive") &&
        flock(open(folder, O_RDONLY | O_CLOEXEC), LOCK_EX | LOCK_NB) != 0)
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    return make(context);
}

static CUresult give_granularity(size_t *size)
{
    *size = 2 << 20;
    return CUDA_SUCCESS;
}

static CUresult allocate_host(void **memory, size_t size)
{
    *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return CUDA_SUCCESS;
}

static CUresult write_value(CUstream stream, _Atomic uint64_t *address, uint64_t value)
{
    *address = value;
    return CUDA_SUCCESS;
}

static CUresult give_function_attribute(int *value, CUfunction_attribute attribute)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

static CUresult lack_parameter(void)
{
    return CUDA_ERROR_INVALID_VALUE;
}

static CUresult lack_global(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    return make((uint64_t *)module);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    static const struct {
        const char *name;
        void *function;
    } mocks[] = {
        {"cuDeviceGetUuid", cuDeviceGetUuid_v2},
        {"cuDevicePrimaryCtxRetain", retain_context},
        {"cuDeviceTotalMem", cuDeviceTotalMem},
        {"cuEventCreate", make},
        {"cuFuncGetAttribute", give_function_attribute},
        {"cuFuncGetParamInfo", lack_parameter},
        {"cuGraphAddKernelNode", make},
        {"cuGraphCreate", make},
        {"cuGraphInstantiateWithFlags", make},
        {"cuMemAddressReserve", make},
        {"cuMemAllocAsync", make},
        {"cuMemCreate", make},
        {"cuMemGetAllocationGranularity", give_granularity},
        {"cuMemHostAlloc", allocate_host},
        {"cuModuleGetFunction", make},
        {"cuModuleGetGlobal", lack_global},
        {"cuStreamCreateWithPriority", make},
        {"cuStreamWriteValue64", write_value},
    };

    *function = dlsym(dlopen("libcuda-real.so.1", RTLD_NOW), name);
    for (size_t i = 0; i < COUNT_OF(mocks); i++)
        if (strcmp(name, mocks[i].name) == 0)
            *function = mocks[i].function;
    if (!*function)
        *function = succeed;
    return CUDA_SUCCESS;
}
#endif
