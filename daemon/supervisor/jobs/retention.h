/* When a finished job is deleted: `retention` after its owner has fetched all that it has for them.
 * Until then it is kept, and counts against their spool quota. */
#ifndef SUPERVISOR_JOBS_RETENTION_H
#define SUPERVISOR_JOBS_RETENTION_H

#include "daemon/supervisor/jobs/state.h"

/* For each job that ends, or had ended before a restart. */
void retention_add(struct job *job);
/* The owner of a job that has ended has fetched its log, or else its result. */
void retention_note_fetch(struct job *job, bool log);
/* How long no job is due. UINT64_MAX if none ever is, as things stand. */
uint64_t retention_next_ms(const struct queue *queue);
/* Deletes the jobs that are due. */
void retention_apply(struct queue *queue);
/* Deletes and frees each job that has ended and for which `test` is true. Returns how many. */
size_t jobs_forget_if(struct queue *queue, bool (*test)(const struct job *job, void *context),
                      void *context);
/* The same for one that has ended, or was never listed. */
void job_forget(struct job *job);

#endif
