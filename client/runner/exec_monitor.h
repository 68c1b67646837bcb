/* The *monitor* is the process that has queued a command. It waits for the command's turn, starts
 * it as its child, adopts its orphans, and tells the daemon how it ended. It survives a restart of
 * the daemon. `submit` uses one too, for a job file whose inputs are yet to be written. queue.proto
 * calls it the job's `keeper`. */
#ifndef RUNNER_EXEC_MONITOR_H
#define RUNNER_EXEC_MONITOR_H

#include "client/runner/ancestors.h"
#include "client/runner/runner.h"

struct exec_monitor {
    const struct run_options *options;
    struct link link;
    uint64_t id;
    job_ids sources; /* The earlier jobs whose outputs the command needs. */
    /* A file of the job in the spool, or 0. If it has been deleted, the job is gone. */
    int spool_file;
    char *const *command;
    Queue__Process *process; /* The command's, once it has started; or NULL. */
    bool is_detached;        /* A command's log is then its standard output. */
};

/* Until the command starts, the signals that it would be passed end this process. */
void monitor_catch_signals(void);
/* Repeats the request for as long as the daemon may come back. */
const Queue__Job *monitor_request(struct exec_monitor *monitor, Queue__Request type,
                                  const ProtobufCMessage *request, struct failure *failure);
/* For work of several requests that has failed: whether to try it again. If so, it has paused.
 * `since_ns` starts as 0. */
bool monitor_may_retry(struct exec_monitor *monitor, const struct failure *failure,
                       uint64_t *since_ns);

#endif
