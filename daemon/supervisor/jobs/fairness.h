/* Whose job goes first, and how far one that does not fit may be passed.
 *
 * Nobody says how long a job will take, so backfill cannot plan by time. A job is passed freely a
 * few times, and is then owed its memory: later jobs may take only what it will not need once the
 * jobs that were running by then have ended. */
#ifndef SUPERVISOR_JOBS_FAIRNESS_H
#define SUPERVISOR_JOBS_FAIRNESS_H

#include "daemon/supervisor/jobs/state.h"

/* Brings `served` up to date. Call it before `running` changes. */
void fairness_update_usage(struct owner *owner);
/* Sorts the owners: fewest running jobs for their weight first, then least served for it. */
void fairness_sort(struct queue *queue);

/* Whether the end of running jobs would be enough to let this one start. If it would not, keeping
 * room for it could hold up the others for ever. Sets `devices` to the best for it. */
bool fairness_can_ever_fit(const struct job *job, struct device **devices);
/* Counts a start that goes past the job. */
void fairness_overtake(struct job *job);
/* Stops keeping room for jobs that have lost hope. */
void fairness_review(struct queue *queue);
/* A job that would be delayed beyond its due if this one started there, or NULL. */
const struct job *fairness_blocking_job(const struct job *job, const struct device *device);

#endif
