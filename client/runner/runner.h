/* Runs a job file or a command, at once or through the daemon's queue. client/cli/ turns flags into
 * these calls. */
#ifndef RUNNER_RUNNER_H
#define RUNNER_RUNNER_H

#include "client/job/run.h"
#include "proto/queue.pb-c.h"

/* What a command line asks for. stored_job.c stores the parts that a queued job file needs. */
struct run_options {
    gputask_options connection;
    struct job_request job; /* Only the path, the trace and the settings are set. */
    bool json;
};

struct run_hooks {
    const struct job_store *store; /* Or NULL. */
    /* Optional: called when it has connected, before the job has any effect. */
    bool (*begin)(void *context, struct failure *failure);
    /* Called once the job has succeeded and its files are written. */
    bool (*finish)(void *context, const struct run *run, struct failure *failure);
    /* Called instead if the job has failed, once its trace or snapshots are written. */
    void (*leave_files)(void *context, const struct run *run);
    void *context;
};

bool run_file(const struct run_options *options, const struct run_hooks *hooks,
              struct failure *failure);
/* `out` takes the results, and `notes` all else. */
void run_report(const struct run *run, bool json, FILE *out, FILE *notes);

/* Queues a job file and prints its id. The job's own name replaces the spec's, unless `keep_name`.
 */
bool run_submit(const struct run_options *options, Queue__Spec *spec, bool keep_name,
                struct failure *failure);
/* Queues a command, and runs it when its turn comes. Fails with its exit status if that is not 0.
 */
bool run_exec(const struct run_options *options, Queue__Spec *spec, char *const *command,
              struct failure *failure);
/* Runs the queued job file that the daemon has passed, on the socket and device of `place`. */
bool run_queued(const gputask_options *place, struct failure *failure);

#endif
