/* NVRTC's functions, which are loaded at run time. */
#ifndef COMPILE_CUDA_LIBRARY_H
#define COMPILE_CUDA_LIBRARY_H

#include <limits.h>
#include <nvrtc.h>

#include "daemon/compile/compiler.h"
#include "daemon/compile/record.h"

#define NVRTC_UNIT "gputask-unit.cu"

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(AddNameExpression)                                                                           \
    X(CompileProgram)                                                                              \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(GetCUBIN)                                                                                    \
    X(GetCUBINSize)                                                                                \
    X(GetErrorString)                                                                              \
    X(GetLoweredName)                                                                              \
    X(GetNumSupportedArchs)                                                                        \
    X(GetPTX)                                                                                      \
    X(GetPTXSize)                                                                                  \
    X(GetProgramLog)                                                                               \
    X(GetProgramLogSize)                                                                           \
    X(GetSupportedArchs)                                                                           \
    X(Version)

#define NVRTC_POINTER(name) __typeof__(nvrtc##name) *(name);

extern struct nvrtc {
    NVRTC_FUNCTIONS(NVRTC_POINTER)
    int major, minor;
    char directory[PATH_MAX]; /* Of the library. The toolkit's headers are in ../include. */
} nvrtc;

/* Fills the table from the newest NVRTC that suits the target and the driver, if there is one. */
bool nvrtc_load(const char *target, FILE *identity, struct error *error);
/* `options` is a record of them. */
nvrtcResult nvrtc_compile(nvrtcProgram program, struct bytes options);

#endif
