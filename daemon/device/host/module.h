/* Loads and runs what the host compiler made. Any thread may call these at any time. */
#ifndef HOST_MODULE_H
#define HOST_MODULE_H

#include "daemon/device/device.h"

/* Refuses PTX, cubins and fatbins with GPUTASK_UNSUPPORTED. */
struct device_module *host_module_load(const void *image, size_t size, struct error *error);
bool host_module_set(struct device_module *module, const char *symbol, device_address address,
                     struct error *error);
/* Ends its functions too, none of which may be running. */
void host_module_unload(struct device_module *module);
const struct device_function *host_function_find(struct device_module *module, const char *symbol,
                                                 struct error *error);

static inline uint64_t host_grid_blocks(const gputask_geometry *geometry)
{
    return (uint64_t)geometry->grid[0] * geometry->grid[1] * geometry->grid[2];
}

/* Runs `count` blocks from block `first` on, x varying fastest, on the calling thread. A block's
 * threads run one after another, each to its end. `values` are those of a DEVICE_KERNEL op. */
void host_function_run(const struct device_function *function, const gputask_geometry *geometry,
                       const unsigned char *values, uint64_t first, uint64_t count);

#endif
