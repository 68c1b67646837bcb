/* Watches the processes of jobs. A command is its keeper's child, and the supervisor only looks at
 * it in /proc, so that a daemon that has restarted watches it no differently. */
#ifndef SUPERVISOR_JOBS_INSPECT_H
#define SUPERVISOR_JOBS_INSPECT_H

#include "daemon/supervisor/jobs/state.h"

/* For each tick: finds processes that have gone, and applies time limits and the spool quota. */
void inspect_jobs(struct queue *queue);
/* False, and the job has ended, if it is a pending command whose keeper has gone. */
bool inspect_monitor(struct job *job);

/* The job is a command, which `pid` is about to become. */
bool command_attach(struct job *job, pid_t pid, struct error *error);
/* The keeper has seen the command end. The job ends once what it has left running has too. */
void command_finish(struct job *job, const Queue__Outcome *outcome);

/* After a restart: runners have gone with the old daemon, and commands may have. */
void inspect_after_restart(struct queue *queue);

#endif
