/* Executes one op on the CPU. */
#ifndef HOST_OP_H
#define HOST_OP_H

#include "daemon/device/host/fault.h"

/* Each block of a cooperative kernel gets a thread of its own. */
enum { HOST_RESIDENT_BLOCKS = 64 };

/* The function of a device's `loop_test`. */
extern const struct device_function host_loop_test;

static inline bool host_op_is_off(const struct device_op *op)
{
    return op->guard && *(const uint32_t *)op->guard;
}

/* Returns when the op is done or has faulted. */
void host_op_run(const struct device_op *op, struct host_fault *fault);

/* Runs `count` blocks of a kernel, from block `first` on. */
void host_kernel_run(const struct device_op *op, uint64_t first, uint64_t count,
                     struct host_fault *fault);

/* The bytes that a copy of the op must keep beside it. */
static inline size_t host_op_extra(const struct device_op *op)
{
    return op->kind == DEVICE_KERNEL ? op->kernel.size : 0;
}

/* Copies all of an op but its ranges. `extra` has room for host_op_extra() bytes. */
static inline void host_op_copy(struct device_op *copy, unsigned char *extra,
                                const struct device_op *op)
{
    *copy = *op;
    copy->range_count = 0;
    copy->ranges = NULL;
    if (host_op_extra(op))
        copy->kernel.values = memcpy(extra, op->kernel.values, op->kernel.size);
}

#endif
