/* Finds jobs and their owners, and counts what each owner has. */
#include "daemon/supervisor/jobs/table.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/supervisor/jobs/spool.h"

uint64_t loop_ms(const struct queue *queue)
{
    return uv_now(&queue->server->loop);
}

struct owner *owner_get(struct queue *queue, struct user *user)
{
    for (size_t i = 0; i < queue->owners.count; i++)
        if (queue->owners.items[i]->user == user)
            return queue->owners.items[i];

    struct owner *owner = must(calloc(1, sizeof *owner));
    owner->queue = queue;
    owner->user = user;
    VECTOR_PUSH(&queue->owners, owner);
    return owner;
}

struct job *job_add(struct owner *owner, Queue__Job *record)
{
    struct job *job = must(calloc(1, sizeof *job));

    job->record = record;
    job->owner = owner;
    owner->unlisted++;
    owner->spool_bytes += record->spool_bytes;
    job_charge(job, record->spool_bytes);
    VECTOR_PUSH(&owner->queue->jobs, job);
    return job;
}

size_t job_index(const struct queue *queue, uint64_t id)
{
    size_t low = 0, high = queue->jobs.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (queue->jobs.items[middle]->record->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct job *job_find(const struct queue *queue, uint64_t id)
{
    size_t index = job_index(queue, id);

    if (index == queue->jobs.count || queue->jobs.items[index]->record->id != id)
        return NULL;
    return queue->jobs.items[index];
}

void job_free(struct job *job)
{
    job_move(job, NULL);
    job->owner->unlisted -= !job->is_listed;
    job->owner->spool_bytes -= job->record->spool_bytes;
    job->owner->heap_bytes -= job->heap_bytes;
    queue__job__free_unpacked(job->record, NULL);
    family_free(&job->family);
    free(job->reservations.items);
    free(job->dependents.items);
    free(job);
}

void job_move(struct job *job, struct job **list)
{
    if (job->list)
        DL_DELETE(*job->list, job);
    job->list = list;
    if (list)
        DL_APPEND(*list, job);
}

static int compare_ids(const struct job *a, const struct job *b)
{
    return (a->record->id > b->record->id) - (a->record->id < b->record->id);
}

void job_put_back(struct job *job)
{
    job->list = &job->owner->ready;
    DL_INSERT_INORDER(job->owner->ready, job, compare_ids);
}

void job_charge(struct job *job, uint64_t spool_bytes)
{
    Queue__Job *record = job->record;
    /* Each id in `after` is kept twice: here, and among that job's dependents. */
    size_t heap_bytes = sizeof *job + sizeof *record + sizeof *record->spec +
                        queue__job__get_packed_size(record) +
                        (2 * record->spec->n_after + record->spec->n_sources) * sizeof(uint64_t);

    job->owner->spool_bytes += spool_bytes - record->spool_bytes;
    record->spool_bytes = spool_bytes;
    job->owner->heap_bytes += heap_bytes - job->heap_bytes;
    job->heap_bytes = heap_bytes;
}

unsigned job_files(const struct job *job)
{
    if (!job_has_ended(job))
        return SPOOL_ALL;
    if (job->record->state == QUEUE__STATE__STATE_COMPLETED || job->record->has_files)
        return SPOOL_BIT(SPOOL_RESULT) | SPOOL_BIT(SPOOL_LOG);
    return SPOOL_BIT(SPOOL_LOG);
}

bool job_may_retry(const struct job *job, struct error *why)
{
    const struct backoff *backoff = &job->owner->backoff;

    return job_is_command(job) || loop_ms(job->owner->queue) >= backoff->until_ms ||
           error_set(why, GPUTASK_AGAIN, "waiting to try again: %s", backoff->reason.text);
}
