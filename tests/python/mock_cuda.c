/* A stand-in for libcuda.so.1, with the calls that map another process's allocation. It is built
 * against the real header, so a caller with a wrong name, constant or layout fails here too. Its
 * allocations are memfds. */
#include <cuda.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

enum { DEVICES = 2 };

/* For the test to read and set. */
int mock_contexts_entered, mock_allocations, mock_reservations, mock_mappings, mock_synchronized;
int mock_refuses_access;

static char contexts[DEVICES];
static CUcontext current;

CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "invalid argument";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number)
{
    *device = number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        uuid->bytes[i] = (char)(0xf0 * device + (int)i);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = (CUcontext)&contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    current = context;
    mock_contexts_entered++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    *context = current;
    current = NULL;
    mock_contexts_entered--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    mock_synchronized++;
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

/* The handle has high bits, which a caller that passes an int would lose. */
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                                        CUmemAllocationHandleType type)
{
    int fd = type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ? dup((int)(intptr_t)descriptor) : -1;

    if (fd < 0)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = (CUmemGenericAllocationHandle)fd << 32;
    mock_allocations++;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    mock_allocations--;
    return close((int)(handle >> 32)) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    if (alignment || hint || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *address = (CUdeviceptr)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mock_reservations++;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    mock_reservations--;
    return munmap((void *)address, size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    int fd = (int)(handle >> 32);
    struct stat file;

    if (offset || flags || fstat(fd, &file) || (size_t)file.st_size != size ||
        mmap((void *)address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
        return CUDA_ERROR_INVALID_VALUE;
    mock_mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    mock_mappings--;
    return mprotect((void *)address, size, PROT_NONE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    int writable = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

    if (mock_refuses_access)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (count != 1 || access->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        access->location.id != (char *)current - contexts ||
        (!writable && access->flags != CU_MEM_ACCESS_FLAGS_PROT_READ) ||
        mprotect((void *)address, size, writable ? PROT_READ | PROT_WRITE : PROT_READ))
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
