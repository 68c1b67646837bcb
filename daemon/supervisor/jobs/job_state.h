/* A job's changes of state, each of which goes to the journal.
 *
 *     submitted -> PENDING -> RUNNING -> ended -> forgotten
 *
 * Nothing runs until RUNNING is on disk, so a daemon that is killed never runs a job twice. */
#ifndef SUPERVISOR_JOBS_JOB_STATE_H
#define SUPERVISOR_JOBS_JOB_STATE_H

#include "daemon/supervisor/jobs/state.h"

/* Makes a job known that is on disk, be it new or from before a restart. */
void life_list(struct job *job);
/* Sets `bytes` aside on as many devices as the job asks for. */
void life_start(struct job *job, struct device *const *devices, uint64_t bytes);
/* Takes back a start that has run nothing. */
void life_unstart(struct job *job);
/* Gives its memory back before it ends. */
void life_release(struct job *job);

/* Ends a job that has no process left, or none yet. If it was being stopped, that reason counts in
 * place of this one. The jobs that wait for it become ready, or are cancelled. */
void life_end(struct job *job, const Queue__Outcome *outcome);
void life_fail(struct job *job, gputask_status status, const char *message);
/* Ends a job now if it can, and else asks its processes to end. */
void life_wind_up(struct job *job, const Queue__Outcome *outcome);
void life_stop(struct job *job, gputask_status status, const char *message);
/* Ends a job that was told to stop and cannot be made to. */
void life_give_up(struct job *job, const char *why);

/* Deletes and frees each job that has ended and for which `test` is true. Returns how many. */
size_t life_forget_if(struct queue *queue, bool (*test)(const struct job *job, void *context),
                      void *context);
/* The same for one that has ended, or was never listed. */
void life_forget(struct job *job);
/* A pending job that awaited its input has it now. */
void life_take_input(struct job *job);

#endif
