/* When a job is done with each of its temporaries: the buffers that only maps use. If one is
 * destroyed then, fused maps can do without it altogether. */
#ifndef JOB_LIFETIMES_H
#define JOB_LIFETIMES_H

#include "client/job/job.h"

struct last_use {
    size_t task; /* Outside all loops, so it may be a JOB_LOOP_END. */
    size_t buffer;
};

/* In the order of the tasks, and ended by an entry whose `task` is SIZE_MAX. It leaves out the
 * buffers that are named, printed, written to files or never used. Free it. */
struct last_use *job_last_uses(const struct job *job);

#endif
