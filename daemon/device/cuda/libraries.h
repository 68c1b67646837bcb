/* The functions of cuBLAS and cuSOLVER, which are loaded when first needed. */
#ifndef CUDA_LIBRARIES_H
#define CUDA_LIBRARIES_H

#include "daemon/device/cuda/gpu.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

#define BLAS_FUNCTIONS(X)                                                                          \
    X(cublasCreate_v2)                                                                             \
    X(cublasDestroy_v2)                                                                            \
    X(cublasDgemm_v2)                                                                              \
    X(cublasDsyrk_v2)                                                                              \
    X(cublasGetStatusString)                                                                       \
    X(cublasSetStream_v2)                                                                          \
    X(cublasSgemm_v2)                                                                              \
    X(cublasSsyrk_v2)

#define SOLVER_FUNCTIONS(X)                                                                        \
    X(cusolverDnCreate)                                                                            \
    X(cusolverDnDestroy)                                                                           \
    X(cusolverDnSetStream)                                                                         \
    X(cusolverDnXpotrf)                                                                            \
    X(cusolverDnXpotrf_bufferSize)

#define FUNCTION_POINTER(name) __typeof__(name) *(name);

extern struct libraries {
    BLAS_FUNCTIONS(FUNCTION_POINTER)
    SOLVER_FUNCTIONS(FUNCTION_POINTER)
} libraries;

/* As in device_ops. Fills the table. */
bool cuda_routines_load(struct device *device, struct error *error);

/* Whether the call succeeded. If not, the device ends. */
bool blas_check(struct gpu *gpu, cublasStatus_t status);
bool solver_check(struct gpu *gpu, cusolverStatus_t status);

#endif
