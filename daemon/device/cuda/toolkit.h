/* Which CUDA Toolkits suit a driver and a GPU. NVRTC, cuBLAS and the like are chosen by this when
 * they are loaded, whichever toolkit gputask was built with.
 *
 * A driver runs the machine code of any toolkit whose major version is not above its own. An
 * architecture is a compute capability times ten, as in sm_75. */
#ifndef CUDA_TOOLKIT_H
#define CUDA_TOOLKIT_H

#include <stdlib.h>
#include <string.h>

enum {
    OLDEST_TOOLKIT = 12,
    OLDEST_ARCHITECTURE = 70,
    OLDEST_ARCHITECTURE_OF_CUDA_13 = 75,
};

/* If a kernel has one of the prologues of daemon/compile/cuda/prologue.h, its module has a variable
 * whose name is that prefix followed by the kernel's symbol. */
#define DEPENDENT_PREFIX "gputask_dependent_"
#define GUARDED_PREFIX "gputask_guarded_"

/* `target` is such as "sm_90". */
static inline int architecture_of(const char *target)
{
    return (int)strtol(target + strlen("sm_"), NULL, 10);
}

/* A major version. Those from OLDEST_TOOLKIT up to it suit. */
static inline int newest_toolkit(int driver_version, const char *target)
{
    return architecture_of(target) < OLDEST_ARCHITECTURE_OF_CUDA_13 ? OLDEST_TOOLKIT
                                                                    : driver_version / 1000;
}

#endif
