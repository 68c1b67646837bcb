#include "daemon/device/cuda/driver.h"

#include "common/util.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

struct driver driver;

struct entry {
    const char *name;
    int version;
    void **function;
};

static void *look_up(void *library, const struct entry *entry)
{
    PFN_cuGetProcAddress_v12000 get_address = dlsym(library, "cuGetProcAddress_v2");
    void *function = NULL;
    if (get_address)
        return get_address(entry->name, &function, entry->version, 0, NULL) ? NULL : function;

    /* The driver is older than CUDA 12. It exports a listing function's later form as NAME_v2. */
    char later[64];
    snprintf(later, sizeof later, "%s_v2", entry->name);
    function = dlsym(library, later);
    return function ? function : dlsym(library, entry->name);
}

static bool resolve(void *library, const struct entry *entries, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!(*entries[i].function = look_up(library, &entries[i])))
            return error_set(error, GPUTASK_UNAVAILABLE,
                             "the NVIDIA driver lacks %s: install driver 550 or later",
                             entries[i].name);
    return true;
}

bool driver_find(struct error *error)
{
#define ENTRY(name, version) {#name, version, (void **)&driver.name},
    static const struct entry listing[] = {LISTING_FUNCTIONS(ENTRY)};
    static const struct entry tasks[] = {TASK_FUNCTIONS(ENTRY)};

    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return error_set(error, GPUTASK_NOT_FOUND, "no NVIDIA driver: %s", dlerror());
    if (!resolve(library, listing, COUNT_OF(listing), error)) {
        PFN_cuInit_v2000 init = dlsym(library, "cuInit");
        if (init && init(0) == CUDA_ERROR_STUB_LIBRARY)
            error_set(
                error, GPUTASK_NOT_FOUND,
                "no NVIDIA driver: the libcuda.so.1 on the library path is the toolkit's stub");
        return false;
    }
    return driver_check(driver.cuDriverGetVersion(&driver.version), error, GPUTASK_UNAVAILABLE,
                        "cannot read the driver's version") &&
           (driver.version < OLDEST_DRIVER || resolve(library, tasks, COUNT_OF(tasks), error));
}

bool driver_load(struct error *error)
{
    /* With the default of 8 hardware queues, independent streams wait for each other. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    /* Each copy engine would otherwise get 32 as well, and 15 workers use up a GPU's queues. */
    setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "8", 0);

    if (!driver_find(error))
        return false;
    CUresult result = driver.cuInit(0);
    return driver_check(result, error,
                        result == CUDA_ERROR_NO_DEVICE ? GPUTASK_NOT_FOUND : GPUTASK_UNAVAILABLE,
                        "cannot start CUDA");
}

bool driver_check(CUresult result, struct error *error, gputask_status status, const char *what)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name, *words;
    if (driver.cuGetErrorName(result, &name) || driver.cuGetErrorString(result, &words))
        return error_set(error, status, "%s: CUDA error %d", what, result);
    return error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? GPUTASK_NO_MEMORY : status,
                     "%s: %s (%s)", what, words, name);
}
