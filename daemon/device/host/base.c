#include "daemon/device/host/base.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

#include "common/sealed.h"
#include "daemon/device/host/module.h"
#include "daemon/device/host/op.h"

/* On both sides of device memory, since the process's own memory may lie on either. */
static const uint64_t gap = 32 << 20;

static uint64_t memory_total(void)
{
    uint64_t physical = uv_get_total_memory(), allowed = uv_get_constrained_memory();

    return allowed && allowed < physical ? allowed : physical;
}

void device_describe_host(struct device_description *description)
{
    unsigned cores = uv_available_parallelism();

    *description = (struct device_description){.name = "host", .memory_total = memory_total()};
    snprintf(description->model, sizeof description->model, "CPU, %u core%s", cores,
             cores == 1 ? "" : "s");
}

void host_base_init(struct host_base *base, const struct device_ops *ops)
{
    /* The limits of a launch are CUDA's, so that what runs here runs there. */
    *base = (struct host_base){
        .device = {.ops = ops,
                   .target = "host",
                   .memory_total = memory_total(),
                   .granularity = HOST_GRANULARITY,
                   .shared_grain = (uint64_t)sysconf(_SC_PAGESIZE),
                   .multiprocessors = uv_available_parallelism(),
                   .max_grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                   .max_block = {1024, 1024, 64},
                   .loop_test = &host_loop_test},
        .fault.device = &base->device,
    };
    pthread_mutex_init(&base->modules_lock, NULL);
}

void host_base_finish(struct host_base *base)
{
    for (size_t i = 0; i < base->modules.count; i++)
        host_module_unload(base->modules.items[i]);
    free(base->modules.items);
}

bool host_base_memory_map(struct device *device, uint64_t size, device_address *address,
                          struct error *error)
{
    if (size > device->memory_total)
        return error_set(error, GPUTASK_NO_MEMORY,
                         "cannot map %" PRIu64 " bytes: the host has %" PRIu64, size,
                         device->memory_total);

    char *start =
        mmap(NULL, gap + size + gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED && mprotect(start + gap, size, PROT_READ | PROT_WRITE) == 0) {
        *address = (device_address)(start + gap);
        return true;
    }
    error_set(error, GPUTASK_NO_MEMORY, "cannot map %" PRIu64 " bytes: %s", size, strerror(errno));
    if (start != MAP_FAILED)
        munmap(start, gap + size + gap);
    return false;
}

void host_base_memory_unmap(struct device *device, device_address address, uint64_t size)
{
    (void)device;
    munmap((void *)(address - gap), gap + size + gap);
}

bool host_base_memory_share(struct device *device, uint64_t size, int *fd, device_address *address,
                            struct error *error)
{
    if (!host_base_memory_map(device, size, address, error))
        return false;

    bool is_new = *fd < 0;
    int file = is_new ? sealed_create("gputask-named", size) : *fd;
    if (file >= 0 && sealed_check(file, size) &&
        mmap((void *)*address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) !=
            MAP_FAILED) {
        *fd = file;
        return true;
    }
    error_set(error, GPUTASK_NO_MEMORY, "cannot share %" PRIu64 " bytes: %s", size,
              strerror(errno));
    if (is_new && file >= 0)
        close(file);
    host_base_memory_unmap(device, *address, size);
    return false;
}

/* The CPU reaches all of the process's memory as it is. */
bool host_base_register(struct device *device, void *memory, uint64_t size, struct error *error)
{
    (void)device, (void)memory, (void)size, (void)error;
    return true;
}

void host_base_unregister(struct device *device, void *memory)
{
    (void)device, (void)memory;
}

struct device_module *host_base_module_load(struct device *device, const void *image, size_t size,
                                            struct error *error)
{
    struct host_base *base = (struct host_base *)device;
    struct device_module *module = host_module_load(image, size, error);

    if (module) {
        pthread_mutex_lock(&base->modules_lock);
        VECTOR_PUSH(&base->modules, module);
        pthread_mutex_unlock(&base->modules_lock);
    }
    return module;
}

const struct device_function *host_base_function_find(struct device *device,
                                                      struct device_module *module,
                                                      const char *symbol, struct error *error)
{
    (void)device;
    return host_function_find(module, symbol, error);
}

bool host_base_module_set(struct device *device, struct device_module *module, const char *symbol,
                          device_address address, struct error *error)
{
    (void)device;
    return host_module_set(module, symbol, address, error);
}

void host_base_module_unload(struct device *device, struct device_module *module)
{
    struct host_base *base = (struct host_base *)device;
    size_t i = 0;

    pthread_mutex_lock(&base->modules_lock);
    while (base->modules.items[i] != module)
        i++;
    base->modules.items[i] = base->modules.items[--base->modules.count];
    pthread_mutex_unlock(&base->modules_lock);
    host_module_unload(module);
}

uint64_t host_base_resident_blocks(struct device *device, const struct device_function *function,
                                   uint32_t threads, uint32_t shared_memory)
{
    (void)device, (void)function, (void)threads, (void)shared_memory;
    return HOST_RESIDENT_BLOCKS;
}
