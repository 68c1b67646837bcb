/* The CUDA driver's functions. A process has one table of them. */
#ifndef CUDA_DRIVER_H
#define CUDA_DRIVER_H

#include "common/error.h"

#include <cudaTypedefs.h>

/* Tasks need a driver for this version of CUDA, in the form of CUDA_VERSION. */
enum { OLDEST_DRIVER = 12040 };

/* A name may stand for several functions. Each is given here with the version of CUDA that brought
 * the one that we call, which decides both its type and what the driver is asked for. No version
 * may be above OLDEST_DRIVER. A driver that is too old for tasks still has the first list. */
#define LISTING_FUNCTIONS(X)                                                                       \
    X(cuDeviceGet, 2000)                                                                           \
    X(cuDeviceGetAttribute, 2000)                                                                  \
    X(cuDeviceGetCount, 2000)                                                                      \
    X(cuDeviceGetName, 2000)                                                                       \
    X(cuDeviceGetUuid, 11040)                                                                      \
    X(cuDeviceTotalMem, 3020)                                                                      \
    X(cuDriverGetVersion, 2020)                                                                    \
    X(cuGetErrorName, 6000)                                                                        \
    X(cuGetErrorString, 6000)                                                                      \
    X(cuInit, 2000)

#define TASK_FUNCTIONS(X)                                                                          \
    X(cuCtxGetStreamPriorityRange, 5050)                                                           \
    X(cuCtxSetCurrent, 4000)                                                                       \
    X(cuDevicePrimaryCtxRelease, 11000)                                                            \
    X(cuDevicePrimaryCtxRetain, 7000)                                                              \
    X(cuEventCreate, 2000)                                                                         \
    X(cuEventDestroy, 4000)                                                                        \
    X(cuEventElapsedTime, 2000)                                                                    \
    X(cuEventRecord, 2000)                                                                         \
    X(cuFuncGetAttribute, 2020)                                                                    \
    X(cuFuncGetParamInfo, 12040)                                                                   \
    X(cuFuncLoad, 12040)                                                                           \
    X(cuFuncSetAttribute, 9000)                                                                    \
    X(cuGraphAddDependencies, 12030)                                                               \
    X(cuGraphAddKernelNode, 12000)                                                                 \
    X(cuGraphCreate, 10000)                                                                        \
    X(cuGraphDestroy, 10000)                                                                       \
    X(cuGraphExecDestroy, 10000)                                                                   \
    X(cuGraphExecKernelNodeSetParams, 12000)                                                       \
    X(cuGraphInstantiateWithFlags, 11040)                                                          \
    X(cuGraphLaunch, 10000)                                                                        \
    X(cuLaunchCooperativeKernel, 9000)                                                             \
    X(cuLaunchKernel, 4000)                                                                        \
    X(cuMemAddressFree, 10020)                                                                     \
    X(cuMemAddressReserve, 10020)                                                                  \
    X(cuMemAllocAsync, 11020)                                                                      \
    X(cuMemCreate, 10020)                                                                          \
    X(cuMemExportToShareableHandle, 10020)                                                         \
    X(cuMemFreeAsync, 11020)                                                                       \
    X(cuMemFreeHost, 2000)                                                                         \
    X(cuMemGetAllocationGranularity, 10020)                                                        \
    X(cuMemHostAlloc, 2020)                                                                        \
    X(cuMemHostRegister, 6050)                                                                     \
    X(cuMemHostUnregister, 4000)                                                                   \
    X(cuMemImportFromShareableHandle, 10020)                                                       \
    X(cuMemMap, 10020)                                                                             \
    X(cuMemRelease, 10020)                                                                         \
    X(cuMemSetAccess, 10020)                                                                       \
    X(cuMemUnmap, 10020)                                                                           \
    X(cuMemcpyAsync, 4000)                                                                         \
    X(cuModuleGetFunction, 2000)                                                                   \
    X(cuModuleGetGlobal, 3020)                                                                     \
    X(cuModuleLoadDataEx, 2010)                                                                    \
    X(cuModuleUnload, 2000)                                                                        \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050)                                           \
    X(cuStreamCreateWithPriority, 5050)                                                            \
    X(cuStreamDestroy, 4000)                                                                       \
    X(cuStreamQuery, 2000)                                                                         \
    X(cuStreamSynchronize, 2000)                                                                   \
    X(cuStreamWaitEvent, 3020)                                                                     \
    X(cuStreamWriteValue64, 11070)

#define DRIVER_FUNCTIONS(X) LISTING_FUNCTIONS(X) TASK_FUNCTIONS(X)
#define DRIVER_POINTER(name, version) PFN_##name##_v##version(name);

extern struct driver {
    int version; /* The newest CUDA that it supports. */
    DRIVER_FUNCTIONS(DRIVER_POINTER)
} driver;

/* Fills the table, as far as the driver's version allows. GPUTASK_NOT_FOUND if there is no driver.
 */
bool driver_find(struct error *error);
/* The same, and initializes the driver. GPUTASK_NOT_FOUND also if it sees no GPU. */
bool driver_load(struct error *error);

/* Whether the call succeeded. If not, the error is `what`, then the driver's words. Its status is
 * `status`, unless memory ran out. */
bool driver_check(CUresult result, struct error *error, gputask_status status, const char *what);

#endif
