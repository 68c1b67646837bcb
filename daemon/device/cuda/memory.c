#include "daemon/device/cuda/memory.h"

#include <fcntl.h>
#include <unistd.h>

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

/* Addresses cost nothing, and a wide gap also catches an index that is far out. */
enum { GAP = 1 << 30 };

static CUmemAllocationProp properties_of(const struct gpu *gpu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->handle},
    };
}

bool memory_init(struct gpu *gpu, struct error *error)
{
    CUmemAllocationProp properties = properties_of(gpu);
    size_t granularity = 0;
    CUresult result = driver.cuMemGetAllocationGranularity(&granularity, &properties,
                                                           CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    gpu->device.granularity = gpu->device.shared_grain = granularity;
    return driver_check(result, error, GPUTASK_UNAVAILABLE, "the GPU has no virtual memory");
}

/* Releases the handle either way: a mapping keeps the allocation. */
static CUresult map(const struct gpu *gpu, CUmemGenericAllocationHandle allocation, size_t size,
                    device_address *address)
{
    const CUmemAccessDesc access = {properties_of(gpu).location,
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    CUresult result = driver.cuMemAddressReserve(&start, size + GAP, 0, 0, 0);
    if (!result && !(result = driver.cuMemMap(start, size, 0, allocation, 0)) &&
        (result = driver.cuMemSetAccess(start, size, &access, 1)))
        driver.cuMemUnmap(start, size);
    if (result && start)
        driver.cuMemAddressFree(start, size + GAP);
    driver.cuMemRelease(allocation);
    *address = start;
    return result;
}

static CUresult create(const struct gpu *gpu, size_t size, CUmemAllocationHandleType sharing,
                       CUmemGenericAllocationHandle *allocation)
{
    CUmemAllocationProp properties = properties_of(gpu);
    properties.requestedHandleTypes = sharing;
    return size > gpu->device.memory_total ? CUDA_ERROR_OUT_OF_MEMORY
                                           : driver.cuMemCreate(allocation, size, &properties, 0);
}

bool cuda_memory_map(struct device *device, uint64_t size, device_address *address,
                     struct error *error)
{
    const struct gpu *gpu = gpu_enter(device);
    CUmemGenericAllocationHandle allocation;
    CUresult result = create(gpu, size, CU_MEM_HANDLE_TYPE_NONE, &allocation);
    if (!result)
        result = map(gpu, allocation, size, address);
    return driver_check(result, error, GPUTASK_FAULT, "cannot allocate device memory");
}

static CUresult share_new(const struct gpu *gpu, size_t size, int *fd, device_address *address)
{
    CUmemGenericAllocationHandle allocation;
    int made;
    CUresult result = create(gpu, size, DESCRIPTOR, &allocation);
    if (result)
        return result;
    if ((result = driver.cuMemExportToShareableHandle(&made, allocation, DESCRIPTOR, 0))) {
        driver.cuMemRelease(allocation);
        return result;
    }
    fcntl(made, F_SETFD, FD_CLOEXEC);
    if ((result = map(gpu, allocation, size, address)))
        close(made);
    else
        *fd = made;
    return result;
}

bool cuda_memory_share(struct device *device, uint64_t size, int *fd, device_address *address,
                       struct error *error)
{
    const struct gpu *gpu = gpu_enter(device);
    if (*fd < 0)
        return driver_check(share_new(gpu, size, fd, address), error, GPUTASK_NO_MEMORY,
                            "cannot allocate device memory to share");
    CUmemGenericAllocationHandle allocation;
    void *handle = (void *)(intptr_t)*fd; // NOLINT(performance-no-int-to-ptr)
    CUresult result = driver.cuMemImportFromShareableHandle(&allocation, handle, DESCRIPTOR);
    if (!result)
        result = map(gpu, allocation, size, address);
    return driver_check(result, error, GPUTASK_LOST, "cannot map shared device memory");
}

void cuda_memory_unmap(struct device *device, device_address address, uint64_t size)
{
    gpu_enter(device);
    driver.cuMemUnmap(address, size);
    driver.cuMemAddressFree(address, size + GAP);
}

bool cuda_host_register(struct device *device, void *memory, uint64_t size, struct error *error)
{
    gpu_enter(device);
    return driver_check(driver.cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP), error,
                        GPUTASK_NO_MEMORY, "cannot register host memory with the GPU");
}

void cuda_host_unregister(struct device *device, void *memory)
{
    gpu_enter(device);
    driver.cuMemHostUnregister(memory);
}
