/* Runs a checked job through the library. */
#ifndef JOB_RUN_H
#define JOB_RUN_H

#include "client/job/job.h"
#include "client/job/output.h"
#include "client/job/trace.h"

/* Ends the name of a snapshot of a job that has failed. */
#define RUN_PARTIAL ".partial"

/* Called often while the job runs. To stop the job, it sets the failure and returns false. */
typedef bool run_watcher(void *context, struct failure *failure);

/* Set the first four fields, and zero the rest. */
struct run {
    const struct job *job;
    gputask_client *client;
    run_watcher *watch;
    void *context;

    bool submitted;  /* The job is only being waited for, so the watcher may use the client. */
    void **contents; /* For each buffer that is printed or an output: what it held at the end. */
    gputask_stats stats;
    double seconds;
    struct trace trace;
    size_t snapshots; /* How many of the first outputs are snapshots. */

    struct failure *failure;
    gputask_buffer *buffers;
    gputask_module *modules;
    gputask_kernel *kernels;
    struct saver *savers;
    bool save_failed;
    size_t open_loops; /* Loops around the task that is being added. */
    VECTOR(gputask_arg) args;
    struct outputs outputs;
};

/* Writes the job's files if, and only if, all of it succeeds. */
bool run_job(struct run *run, struct failure *failure);
/* After run_job() has failed: writes the trace so far, and the snapshots so far under names that
 * end in RUN_PARTIAL. */
bool run_salvage(struct run *run, struct failure *failure);
/* Disconnect the client first: until then it may still write to the run's memory. */
void run_free(struct run *run);

#endif
