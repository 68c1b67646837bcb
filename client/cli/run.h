/* What `run` does, for the queue to do too. */
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "client/cli/options.h"
#include "client/job/run.h"

struct run_hooks {
    const struct job_store *store; /* Or NULL. */
    /* Optional: called when it has connected, before the job has any effect. */
    bool (*begin)(void *context, struct failure *failure);
    /* Called once the job has succeeded and its files are written. */
    bool (*finish)(void *context, const struct run *run, struct failure *failure);
    /* Called in its place once a job has failed, and its trace or snapshots are written. */
    void (*leave_files)(void *context, const struct run *run);
    void *context;
};

bool run_file(const struct options *options, const struct run_hooks *hooks,
              struct failure *failure);
/* `out` takes the results, and `notes` all else. */
void run_report(const struct run *run, bool json, FILE *out, FILE *notes);

#endif
