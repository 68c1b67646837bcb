/* Finding jobs and owners, and counting what each owner has. */
#ifndef SUPERVISOR_JOBS_TABLE_H
#define SUPERVISOR_JOBS_TABLE_H

#include "daemon/supervisor/jobs/state.h"

uint64_t loop_ms(const struct queue *queue);

struct owner *owner_get(struct queue *queue, struct user *user);

/* Takes the record, whose id is above all others. */
struct job *job_add(struct owner *owner, Queue__Job *record);
/* The index in `jobs` of the first with at least this id. */
size_t job_index(const struct queue *queue, uint64_t id);
/* NULL if there is none. */
struct job *job_find(const struct queue *queue, uint64_t id);
/* Leaves its place in `jobs` to the caller. */
void job_free(struct job *job);
/* To the end of `list`, which may be NULL, from the one that it is in. */
void job_move(struct job *job, struct job **list);
/* From no list to its owner's `ready`, before those that were submitted later. */
void job_put_back(struct job *job);
/* Sets what its files count against the quota, and measures its record anew. */
void job_charge(struct job *job, uint64_t spool_bytes);

static inline bool job_is_command(const struct job *job)
{
    return job->record->spec->kind != QUEUE__KIND__KIND_FILE;
}

static inline bool job_has_monitor(const struct job *job)
{
    return job_is_command(job) || job->record->spec->awaits_input;
}

static inline bool job_is_pending(const struct job *job)
{
    return job->record->state == QUEUE__STATE__STATE_PENDING;
}

static inline bool job_is_running(const struct job *job)
{
    return job->record->state == QUEUE__STATE__STATE_RUNNING;
}

static inline bool job_has_ended(const struct job *job)
{
    return job->record->state > QUEUE__STATE__STATE_RUNNING;
}

/* The SPOOL_BIT of each file that it still needs. */
unsigned job_files(const struct job *job);
/* False for a job file during such a pause. */
bool job_may_retry(const struct job *job, struct error *why);

#endif
