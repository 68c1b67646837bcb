#include "daemon/compile/cuda/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/must.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/cuda/toolkit.h"

struct nvrtc nvrtc;

static bool knows_target(const char *target)
{
    int count = 0;
    bool known = false;

    nvrtc.GetNumSupportedArchs(&count);
    int *architectures = must(calloc((size_t)count + 1, sizeof *architectures));
    nvrtc.GetSupportedArchs(architectures);
    for (int i = 0; i < count; i++)
        known |= architectures[i] == architecture_of(target);
    free(architectures);
    return known;
}

/* Adds the reason for a failure to the error's text. */
static bool load(int toolkit, const char *target, struct error *error)
{
    char name[32];

    snprintf(name, sizeof name, "libnvrtc.so.%d", toolkit);
    void *library = dlopen(name, RTLD_NOW);
    bool loaded = library;
#define LOAD(name) loaded = loaded && (nvrtc.name = dlsym(library, "nvrtc" #name));
    NVRTC_FUNCTIONS(LOAD)
    if (!loaded)
        return error_set(error, error->status, "%s; %s", error->text, dlerror());
    nvrtc.Version(&nvrtc.major, &nvrtc.minor);
    return knows_target(target) ||
           error_set(error, error->status, "%s; NVRTC %d.%d is too old for this GPU", error->text,
                     nvrtc.major, nvrtc.minor);
}

static bool load_newest(const char *target, struct error *error)
{
    const int version = driver_find(error) ? driver.version : CUDA_VERSION;
    const int newest = newest_toolkit(version, target);

    error_set(error, GPUTASK_UNSUPPORTED,
              "source needs an NVRTC that suits %s and a driver for CUDA %d.%d: install the newest "
              "CUDA %d Toolkit, and put its libraries on the daemon's library path",
              target, version / 1000, version % 1000 / 10, newest);
    for (int toolkit = newest; toolkit >= OLDEST_TOOLKIT; toolkit--)
        if (load(toolkit, target, error))
            return true;
    return false;
}

bool nvrtc_load(const char *target, FILE *identity, struct error *error)
{
    Dl_info place;
    struct stat file;

    if (!load_newest(target, error))
        return false;
    if (!dladdr(nvrtc.Version, &place) || !realpath(place.dli_fname, nvrtc.directory) ||
        stat(nvrtc.directory, &file) != 0)
        return error_set(error, GPUTASK_UNSUPPORTED, "cannot tell where NVRTC is");

    fprintf(identity, "%s %d.%d %jd %jd", nvrtc.directory, nvrtc.major, nvrtc.minor,
            (intmax_t)file.st_size, (intmax_t)file.st_mtime);
    dirname(nvrtc.directory);
    return true;
}

nvrtcResult nvrtc_compile(nvrtcProgram program, struct bytes options)
{
    VECTOR(const char *) list = {0};

    while (options.size)
        VECTOR_PUSH(&list, record_take(&options).data);
    nvrtcResult result = nvrtc.CompileProgram(program, (int)list.count, list.items);
    free(list.items);
    return result;
}
