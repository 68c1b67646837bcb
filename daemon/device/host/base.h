/* What any device on the CPU has, however it schedules its work: limits, memory and modules. */
#ifndef HOST_BASE_H
#define HOST_BASE_H

#include <pthread.h>

#include "common/must.h"
#include "daemon/device/host/fault.h"

enum { HOST_GRANULARITY = 2 << 20 };

/* The first member of such a device. */
struct host_base {
    struct device device;
    struct host_fault fault;
    pthread_mutex_t modules_lock;
    VECTOR(struct device_module *) modules;
};

void host_base_init(struct host_base *base, const struct device_ops *ops);
void host_base_finish(struct host_base *base);

/* As the calls of these names in device.h. */
bool host_base_memory_map(struct device *device, uint64_t size, device_address *address,
                          struct error *error);
bool host_base_memory_share(struct device *device, uint64_t size, int *fd, device_address *address,
                            struct error *error);
void host_base_memory_unmap(struct device *device, device_address address, uint64_t size);
bool host_base_register(struct device *device, void *memory, uint64_t size, struct error *error);
void host_base_unregister(struct device *device, void *memory);
struct device_module *host_base_module_load(struct device *device, const void *image, size_t size,
                                            struct error *error);
const struct device_function *host_base_function_find(struct device *device,
                                                      struct device_module *module,
                                                      const char *symbol, struct error *error);
bool host_base_module_set(struct device *device, struct device_module *module, const char *symbol,
                          device_address address, struct error *error);
void host_base_module_unload(struct device *device, struct device_module *module);
uint64_t host_base_resident_blocks(struct device *device, const struct device_function *function,
                                   uint32_t threads, uint32_t shared_memory);

#endif
