#include "daemon/device/host/module.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/device/headers/gputask/abi.h"

enum { MAX_THREADS = 1024 };

struct host_function {
    struct device_function base;
    const struct gputask_entry *entry;
};

struct device_module {
    void *library;
    VECTOR(struct host_function) functions;
};

static _Thread_local struct gputask_place place;

static struct gputask_place *current_place(void)
{
    return &place;
}

static bool is_shared_object(const void *image, size_t size)
{
    Elf64_Ehdr header;

    if (size < sizeof header)
        return false;
    memcpy(&header, image, sizeof header);
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN &&
           header.e_machine != EM_CUDA;
}

/* dlopen() returns the old library for a path that it has seen, and descriptor numbers are reused.
 * So each path also encodes a serial number, in components that change nothing. */
static void *open_descriptor(int fd)
{
    static _Atomic uint64_t serial;
    char path[192] = "/proc/self/fd/";
    char *end = path + strlen(path);

    for (uint64_t bits = ++serial; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "/");
    sprintf(end, "%d", fd);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *open_image(const void *image, size_t size, struct error *error)
{
    void *library = NULL;
    int fd = memfd_create("gputask-module", MFD_CLOEXEC);

    if (fd < 0 || write(fd, image, size) != (ssize_t)size)
        error_set(error, GPUTASK_NO_MEMORY, "cannot hold the module: %s", strerror(errno));
    else if (!(library = open_descriptor(fd)))
        error_set(error, GPUTASK_COMPILE, "cannot load the module: %s", dlerror());
    if (fd >= 0)
        close(fd);
    return library;
}

struct device_module *host_module_load(const void *image, size_t size, struct error *error)
{
    if (!is_shared_object(image, size)) {
        error_set(error, GPUTASK_UNSUPPORTED,
                  "the host device cannot run binary modules: give it the .cu source");
        return NULL;
    }
    void *library = open_image(image, size, error);
    if (!library)
        return NULL;
    struct gputask_exports *exports = dlsym(library, "gputask_exported");
    if (!exports) {
        dlclose(library);
        error_set(error, GPUTASK_COMPILE, "the module is not one that the host compiler made");
        return NULL;
    }
    exports->place = current_place;

    struct device_module *module = must(calloc(1, sizeof *module));
    module->library = library;
    for (const struct gputask_entry *entry = exports->entries; entry->name; entry++) {
        struct device_function base = {.parameter_count = entry->parameter_count,
                                       .parameter_sizes = entry->parameter_sizes,
                                       .max_threads = MAX_THREADS,
                                       .guarded = true};
        VECTOR_PUSH(&module->functions, (struct host_function){base, entry});
    }
    return module;
}

bool host_module_set(struct device_module *module, const char *symbol, device_address address,
                     struct error *error)
{
    device_address *variable = dlsym(module->library, symbol);

    if (!variable)
        return error_set(error, GPUTASK_COMPILE, "the module has no variable %s", symbol);
    *variable = address;
    return true;
}

void host_module_unload(struct device_module *module)
{
    dlclose(module->library);
    free(module->functions.items);
    free(module);
}

const struct device_function *host_function_find(struct device_module *module, const char *symbol,
                                                 struct error *error)
{
    for (size_t i = 0; i < module->functions.count; i++)
        if (strcmp(module->functions.items[i].entry->name, symbol) == 0)
            return &module->functions.items[i].base;
    error_set(error, GPUTASK_COMPILE, "the module has no kernel %s", symbol);
    return NULL;
}

void host_function_run(const struct device_function *function, const gputask_geometry *geometry,
                       const unsigned char *values, uint64_t first, uint64_t count)
{
    const struct gputask_entry *entry = CONTAINER_OF(function, struct host_function, base)->entry;
    const uint32_t *grid = geometry->grid, *block = geometry->block;

    place.grid_size = (struct gputask_index){grid[0], grid[1], grid[2]};
    place.block_size = (struct gputask_index){block[0], block[1], block[2]};
    for (uint64_t n = first; n < first + count; n++) {
        uint64_t row = n / grid[0];
        place.block = (struct gputask_index){(unsigned)(n % grid[0]), (unsigned)(row % grid[1]),
                                             (unsigned)(row / grid[1])};
        entry->run_block(&place, values);
    }
}
