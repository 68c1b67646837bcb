/* A job may read the results of earlier jobs, its *sources*. They are kept until it has ended. */
#include <inttypes.h>

#include "daemon/supervisor/jobs/internal.h"

static struct job *source_of(const struct job *job, size_t index)
{
    return job_find(job->owner->queue, job->record->spec->sources[index]);
}

void sources_retain(const struct job *job)
{
    for (size_t i = 0; i < job->record->spec->n_sources; i++) {
        struct job *source = source_of(job, i);

        if (source)
            source->readers++;
    }
}

void sources_release(const struct job *job)
{
    for (size_t i = 0; i < job->record->spec->n_sources; i++) {
        struct job *source = source_of(job, i);

        if (source && --source->readers == 0 && job_has_ended(source))
            retention_add(source);
    }
}

static bool reads(const struct job *job, uint64_t id)
{
    for (size_t i = 0; !job_has_ended(job) && i < job->record->spec->n_sources; i++)
        if (job->record->spec->sources[i] == id)
            return true;
    return false;
}

bool sources_allow_deleting(const struct job *job, struct error *error)
{
    const struct queue *queue = job->owner->queue;
    uint64_t id = job->record->id;

    for (size_t i = job_index(queue, id); job->readers > 0 && i < queue->jobs.count; i++)
        if (reads(queue->jobs.items[i], id))
            return error_set(error, GPUTASK_INVALID,
                             "job %" PRIu64 " needs the result of job %" PRIu64
                             "; wait for it, or cancel it first",
                             queue->jobs.items[i]->record->id, id);
    return true;
}
