/* A job's changes of state, each of which goes to the journal.
 *
 *     submitted -> PENDING -> RUNNING -> ended -> forgotten
 *
 * Nothing runs until RUNNING is on disk, so a daemon that is killed never runs a job twice. */
#ifndef SUPERVISOR_JOBS_JOB_STATE_H
#define SUPERVISOR_JOBS_JOB_STATE_H

#include "daemon/supervisor/jobs/state.h"

/* Makes a job known that is on disk, be it new or from before a restart. */
void job_register(struct job *job);
/* Sets `bytes` aside on as many devices as the job asks for. */
void job_start(struct job *job, struct device *const *devices, uint64_t bytes);
/* Takes back a start that has run nothing. */
void job_requeue(struct job *job);
/* Gives its memory back before it ends. */
void job_release_memory(struct job *job);

/* Ends a job that has no process left, or none yet. If it was being stopped, that reason counts in
 * place of this one. The jobs that wait for it become ready, or are cancelled. */
void job_end(struct job *job, const Queue__Outcome *outcome);
void job_fail(struct job *job, gputask_status status, const char *message);
/* Ends a job now if it can, and else asks its processes to end. */
void job_terminate(struct job *job, const Queue__Outcome *outcome);
void job_stop(struct job *job, gputask_status status, const char *message);
/* Ends a job that was told to stop and cannot be made to. */
void job_abandon(struct job *job, const char *why);

/* A pending job that awaited its input has it now. */
void job_input_arrived(struct job *job);

#endif
