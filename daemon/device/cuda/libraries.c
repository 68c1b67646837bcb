#include "daemon/device/cuda/libraries.h"

#include "daemon/device/cuda/toolkit.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct libraries libraries;

struct entry {
    const char *name;
    void **function;
};

/* Adds the reason for a failure to the error's text. */
static bool load(const char *stem, int version, const struct entry *entries, size_t count,
                 struct error *error)
{
    char name[64];
    snprintf(name, sizeof name, "lib%s.so.%d", stem, version);
    void *handle = dlopen(name, RTLD_NOW);
    size_t found = 0;
    while (handle && found < count &&
           (*entries[found].function = dlsym(handle, entries[found].name)))
        found++;
    return found == count || error_set(error, error->status, "%s; %s", error->text, dlerror());
}

/* Both come from one toolkit, the newest that suits. */
static bool load_both(const char *target, struct error *error)
{
#define ENTRY(name) {#name, (void **)&libraries.name},
    static const struct entry blas[] = {BLAS_FUNCTIONS(ENTRY)};
    static const struct entry solver[] = {SOLVER_FUNCTIONS(ENTRY)};
    const int newest = newest_toolkit(driver.version, target);

    error_set(error, GPUTASK_UNSUPPORTED,
              "linear algebra needs cuBLAS and cuSOLVER: install them from a CUDA %d Toolkit, and "
              "put them on the daemon's library path",
              newest);
    /* cuSOLVER's own version is one below its toolkit's. */
    for (int toolkit = newest; toolkit >= OLDEST_TOOLKIT; toolkit--)
        if (load("cublas", toolkit, blas, COUNT_OF(blas), error) &&
            load("cusolver", toolkit - 1, solver, COUNT_OF(solver), error))
            return true;
    return false;
}

bool cuda_routines_load(struct device *device, struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;

    gpu_enter(device);
    pthread_mutex_lock(&lock);
    bool ok = loaded = loaded || load_both(device->target, error);
    pthread_mutex_unlock(&lock);
    return ok;
}

bool blas_check(struct gpu *gpu, cublasStatus_t status)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    char cause[200];
    snprintf(cause, sizeof cause, "cuBLAS failed: %s", libraries.cublasGetStatusString(status));
    gpu_fail(gpu, cause);
    return false;
}

bool solver_check(struct gpu *gpu, cusolverStatus_t status)
{
    if (status == CUSOLVER_STATUS_SUCCESS)
        return true;
    char cause[200];
    snprintf(cause, sizeof cause, "cuSOLVER failed with status %d", status);
    gpu_fail(gpu, cause);
    return false;
}
