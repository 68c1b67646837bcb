/* The *monitor* is the process that has queued a command. It waits for the command's turn, starts
 * it as its child, adopts its orphans, and tells the daemon how it ended. It survives a restart of
 * the daemon. `submit` uses one too, for a job file whose inputs are yet to be written. queue.proto
 * calls it the job's `keeper`. */
#ifndef RUNNER_EXEC_MONITOR_H
#define RUNNER_EXEC_MONITOR_H

#include <stdbool.h>

#include "client/job/failure.h"
#include "client/runner/runner.h"
#include "client/runner/upstream.h"
#include "proto/queue.pb-c.h"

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

/* detach.c: leaves a process behind for a queued job, in a session of its own. */

/* Forks, with only the standard descriptors in the child. That returns true at once, with
 * `*is_child` set, and is to print the job's id or why there is none. The parent returns true after
 * the child's detach_finish(), or fails quietly with the status that the child exits with. */
bool detach_begin(bool *is_child, struct failure *failure);
/* Lets the parent return, and lets go of all that its caller may be waiting on. Output goes to
 * `log` from now on, or with -1 nowhere. */
void detach_finish(int log);

/* environment.c: the variables that a command gets from `exec`. */

/* Sets them in this process. `socket` is the value of --socket, or NULL. */
void environment_set(const Queue__Job *job, const char *socket);

/* logger.c */
/* Starts a child that copies the pipe to standard output until no writer is left. False, with
 * errno set, if it cannot. */
bool logger_start(const int pipe_ends[2]);

#endif
