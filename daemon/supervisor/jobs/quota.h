/* Keeps each user's files within the spool limit. */
#ifndef SUPERVISOR_JOBS_QUOTA_H
#define SUPERVISOR_JOBS_QUOTA_H

#include "daemon/supervisor/jobs/state.h"

/* In bytes. A percentage of the disk is 0 until the queue is open. */
uint64_t quota_of(const struct queue *queue, const struct user *user);
/* Whether the quota and the disk have room for a new job's input. */
bool quota_admits(const struct job *job, struct error *error);
/* Measures the files of a running job. Past the quota, a large log is cleared, since that costs
 * less than ending the job. A result cannot be, so then this fails. */
bool quota_apply(struct job *job, uint64_t input_size, struct error *error);

#endif
