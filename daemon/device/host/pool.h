/* The threads of the host device. Each runs a job, which is a stream with work, for a short turn.
 * Idle threads take blocks of long kernels. */
#ifndef HOST_POOL_H
#define HOST_POOL_H

#include "daemon/device/host/fault.h"

struct host_job {
    /* Works for a short while. True asks for another turn; after false the job is not touched. */
    bool (*turn)(struct host_job *job);
    gputask_priority priority;
    struct host_job *prev, *next;
};

struct host_pool;

struct host_pool *host_pool_create(uint32_t cores, struct host_fault *fault, struct error *error);
/* Waits for the turns that have begun. */
void host_pool_destroy(struct host_pool *pool);
/* From any thread, for a job that is neither waiting for a turn nor going to ask for one. */
void host_pool_submit(struct host_pool *pool, struct host_job *job);
/* As host_op_run(), from within a turn, with the help of idle threads where that pays. */
void host_pool_run(struct host_pool *pool, const struct device_op *op);

#endif
