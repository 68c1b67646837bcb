/* Catches what the kernels of binary modules print.
 *
 * Their printf and assert are the driver's own, which write to this process's standard streams.
 * Those are the daemon's log, which other users may read, so files in memory take their place. The
 * text does not say which kernel it came from. So one kernel that calls printf runs at a time, and
 * what it has written is passed on before the next starts. */
#ifndef CUDA_PRINTING_H
#define CUDA_PRINTING_H

#include "daemon/device/cuda/gpu.h"

struct printing *printing_create(void);
void printing_destroy(struct printing *printing);

/* Replaces the standard streams, unless the image shows that it does not use them. */
bool printing_prepare(struct printing *printing, const void *image, size_t size,
                      struct error *error);
/* As in device_ops. */
void cuda_module_capture(struct device *device, struct device_module *module,
                         const struct device_printer *printer);
void printing_forget(struct printing *printing, CUmodule module);
/* Where the module's printf goes, or NULL if it has none. */
const struct device_printer *printing_find(struct printing *printing, CUmodule module);

/* False while another kernel has the turn to print. */
bool printing_begin(struct printing *printing);
/* Passes on the text of the kernel that has the turn, once the stream has been synchronized. */
void printing_end(struct printing *printing, const struct device_printer *printer);
/* After a fault, which ends all the worker's clients: passes on the messages of failed assertions
 * to those that have such a module. */
void printing_fail(struct printing *printing);

#endif
