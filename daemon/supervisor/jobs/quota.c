/* Keeps each user's files within the spool limit. */
#include "daemon/supervisor/jobs/internal.h"

uint64_t quota_of(const struct queue *queue, const struct user *user)
{
    return amount_of(user->limits.spool, queue->is_open ? spool_disk(queue->store.spool).size : 0);
}

bool quota_admits(const struct job *job, struct error *error)
{
    const struct owner *owner = job->owner;
    uint64_t size = job->record->spec->input_size, quota = quota_of(owner->queue, owner->user);
    uint64_t free_bytes = spool_disk(owner->queue->store.spool).free;

    if (job->record->spec->kind == QUEUE__KIND__KIND_COMMAND)
        return true;
    if (size > quota || owner->spool_bytes > quota - size)
        return error_set(error, GPUTASK_LIMIT,
                         "the job needs %s of spool, you use %s, and the spool limit is %s; "
                         "`gputask forget` frees what finished jobs hold",
                         size_describe(size).text, size_describe(owner->spool_bytes).text,
                         size_describe(quota).text);
    return size + STORE_RESERVE <= free_bytes ||
           error_set(error, GPUTASK_LIMIT,
                     "the disk of %s is full: the job needs %s, and %s are free",
                     owner->queue->folder, size_describe(size + STORE_RESERVE).text,
                     size_describe(free_bytes).text);
}

bool quota_apply(struct job *job, uint64_t input_size, struct error *error)
{
    struct owner *owner = job->owner;
    int spool = owner->queue->store.spool;
    uint64_t log = spool_size(spool, job->record->id, SPOOL_LOG);
    uint64_t result = spool_size(spool, job->record->id, SPOOL_RESULT);
    uint64_t quota = quota_of(owner->queue, owner->user);

    job_charge(job, input_size + log + result);
    /* Leave out the input, which goes when the job ends, so that timing does not matter. */
    if (owner->spool_bytes - input_size <= quota)
        return true;

    /* What is about to be deleted must not count against the user's other jobs meanwhile. */
    if (result > 0) {
        error_set(error, GPUTASK_LIMIT,
                  "its results of %s bring your spool to %s, past the spool limit of %s; "
                  "`gputask forget` frees what finished jobs hold",
                  size_describe(result).text, size_describe(owner->spool_bytes - input_size).text,
                  size_describe(quota).text);
        job_charge(job, input_size + log);
        return false;
    }
    if (log > SPOOL_SMALL_LOG) {
        job_charge(job, input_size + SPOOL_SMALL_LOG);
        job->log_is_over = true;
        journal_note(job);
    }
    return true;
}
