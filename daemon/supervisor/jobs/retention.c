/* Deletes finished jobs. The `retention` time starts when the owner has fetched all of a job's
 * output. Until it is over, the job counts against their spool quota. */
#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

void job_forget(struct job *job)
{
    struct queue *queue = job->owner->queue;
    size_t index = job_index(queue, job->record->id);

    memmove(&queue->jobs.items[index], &queue->jobs.items[index + 1],
            (--queue->jobs.count - index) * sizeof job);
    journal_note(job);
    job_free(job);
}

size_t jobs_forget_if(struct queue *queue, bool (*test)(const struct job *job, void *context),
                      void *context)
{
    size_t before = queue->jobs.count;

    queue->jobs.count = 0;
    for (size_t i = 0; i < before; i++) {
        struct job *job = queue->jobs.items[i];

        if (job_has_ended(job) && job->readers == 0 && test(job, context)) {
            journal_note(job);
            job_free(job);
            continue;
        }
        queue->jobs.items[queue->jobs.count++] = job;
    }
    return before - queue->jobs.count;
}

static bool has_unfetched_parts(const struct job *job)
{
    const Queue__Job *record = job->record;
    bool has_unread_log = job->has_output && !record->log_fetched_ms;
    bool is_seen = record->result_fetched_ms || record->log_fetched_ms;

    /* A command in the foreground has shown everything to its caller. */
    if (record->spec->kind == QUEUE__KIND__KIND_COMMAND)
        return false;
    if (record->state == QUEUE__STATE__STATE_COMPLETED)
        return has_unread_log || (!job_is_command(job) && !record->result_fetched_ms);
    if (record->has_files && !record->result_fetched_ms)
        return true;
    /* A job that did not complete has only its error, which a job file's log repeats. */
    return (job_is_command(job) && has_unread_log) ||
           (!is_seen && (record->state != QUEUE__STATE__STATE_CANCELLED || job->has_output));
}

/* When the job's retention began, or UINT64_MAX if it has not. */
static uint64_t start_of(const struct job *job)
{
    const Queue__Job *record = job->record;

    if (has_unfetched_parts(job) || job->readers > 0)
        return UINT64_MAX;
    return MAX(record->ended_ms, MAX(record->result_fetched_ms, record->log_fetched_ms));
}

static uint64_t time_left_ms(const struct queue *queue, uint64_t start_ms)
{
    uint64_t retention = queue->server->config.retention_ms;

    return start_ms == UINT64_MAX ? UINT64_MAX : retention - MIN(retention, elapsed_ms(start_ms));
}

static void schedule(const struct job *job)
{
    struct queue *queue = job->owner->queue;

    queue->oldest_retention_ms = MIN(queue->oldest_retention_ms, start_of(job));
}

void retention_add(struct job *job)
{
    job->has_output = spool_size(job->owner->queue->store.spool, job->record->id, SPOOL_LOG) > 0;
    schedule(job);
}

void retention_note_fetch(struct job *job, bool log)
{
    uint64_t *fetched_ms = log ? &job->record->log_fetched_ms : &job->record->result_fetched_ms;

    if (*fetched_ms)
        return;
    *fetched_ms = wall_ms();
    journal_note(job);
    schedule(job);
}

uint64_t retention_next_ms(const struct queue *queue)
{
    return time_left_ms(queue, queue->oldest_retention_ms);
}

/* Also schedules a job that is not due yet. */
static bool is_due(const struct job *job, void *queue)
{
    if (time_left_ms(queue, start_of(job)) == 0)
        return true;
    schedule(job);
    return false;
}

void retention_apply(struct queue *queue)
{
    if (retention_next_ms(queue) > 0)
        return;
    queue->oldest_retention_ms = UINT64_MAX;
    jobs_forget_if(queue, is_due, queue);
}
