/* Writes changes to the store on another thread, so that the loop never waits for a commit.
 *
 * All changes that happen during one commit go into the next, so many submissions cost one sync.
 * The loop's own thread still opens the store, and makes and measures spool files. */
#include <stdlib.h>

#include "daemon/supervisor/jobs/internal.h"

enum { RETRY_MS = 200 };

void journal_note(struct job *job)
{
    struct journal *journal = &job->owner->queue->journal;

    if (!job->is_dirty)
        VECTOR_PUSH(&journal->dirty, job->record->id);
    job->is_dirty = true;
    job->commit = journal->begun + 1;
}

void journal_note_drained(struct queue *queue)
{
    queue->journal.drained_is_dirty = true;
}

static bool has_changes(const struct journal *journal)
{
    return journal->dirty.count > 0 || journal->drained_is_dirty;
}

uint64_t journal_next_commit(const struct queue *queue)
{
    return queue->journal.begun + has_changes(&queue->journal);
}

bool journal_has_stored(const struct job *job)
{
    return job->commit <= job->owner->queue->journal.ended;
}

bool journal_is_busy(const struct queue *queue)
{
    return journal_next_commit(queue) > queue->journal.ended;
}

static void add_change(struct store_batch *batch, uint64_t id, struct job *job)
{
    struct store_change change = {.id = id, .obsolete_files = SPOOL_ALL};

    if (job) {
        change.record.data = must(malloc(queue__job__get_packed_size(job->record)));
        change.record.len = queue__job__pack(job->record, change.record.data);
        change.obsolete_files &= ~job_files(job);
        change.shorten_log = job->log_is_over;
        batch->has_new_files |= !job_is_running(job);
        job->is_dirty = job->log_is_over = false;
    }
    VECTOR_PUSH(&batch->changes, change);
}

/* A crash may leave only the start of a batch stored, so the order matters. A job depends only on
 * lower ids. Writes go by rising id, and a restart works out again what follows from each end.
 * Deletions come last, by falling id, because a pending job takes a missing one for completed. */
static int compare_changes(const void *left, const void *right)
{
    const struct store_change *a = left, *b = right;
    int upwards = (a->id > b->id) - (a->id < b->id);

    if (!a->record.data != !b->record.data)
        return a->record.data ? -1 : 1;
    return a->record.data ? upwards : -upwards;
}

static void commit(uv_work_t *work)
{
    struct queue *queue = work->data;
    struct journal *journal = &queue->journal;
    struct store_batch *batch = &journal->batch;

    if (batch->changes.count > 1)
        qsort(batch->changes.items, batch->changes.count, sizeof *batch->changes.items,
              compare_changes);
    journal->batch_is_stored = store_commit(&queue->store, batch, &journal->batch_failure);
}

static void take_back(struct queue *queue, const struct store_batch *batch)
{
    for (size_t i = 0; i < batch->changes.count; i++) {
        struct job *job = job_find(queue, batch->changes.items[i].id);

        if (job)
            journal_note(job);
        else
            VECTOR_PUSH(&queue->journal.dirty, batch->changes.items[i].id);
    }
    queue->journal.drained_is_dirty |= batch->drains.count > 0;
}

static void on_committed(uv_work_t *work, int status)
{
    struct queue *queue = work->data;
    struct journal *journal = &queue->journal;
    struct store_batch *batch = &journal->batch;

    (void)status;
    if (journal->batch_is_stored) {
        *queue->failure.text = '\0';
    } else {
        if (!journal->is_failing)
            log_at(LOG_ERR, "%s", journal->batch_failure.text);
        queue->failure = journal->batch_failure;
        journal->retry_at_ms = loop_ms(queue) + RETRY_MS;
        take_back(queue, batch);
    }
    journal->is_failing = !journal->batch_is_stored;
    journal->ended++;

    for (size_t i = 0; i < batch->changes.count; i++)
        free(batch->changes.items[i].record.data);
    free(batch->changes.items);
    free(batch->drains.items);
    *batch = (struct store_batch){0};
    journal->on_commit(queue);
}

void journal_flush(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    struct store_batch *batch = &journal->batch;

    if (journal->begun > journal->ended || !has_changes(journal) ||
        loop_ms(queue) < journal->retry_at_ms)
        return;
    for (size_t i = 0; i < journal->dirty.count; i++)
        add_change(batch, journal->dirty.items[i], job_find(queue, journal->dirty.items[i]));
    FOR_EACH_DEVICE (&queue->server->devices, device)
        if (journal->drained_is_dirty)
            VECTOR_PUSH(&batch->drains,
                        (struct store_drain){device_key(device), device->drained_with_all,
                                             device->drained_by_name});

    journal->dirty.count = 0;
    journal->drained_is_dirty = false;
    journal->begun++;
    journal->work.data = queue;
    uv_queue_work(&queue->server->loop, &journal->work, commit, on_committed);
}

void journal_free(struct journal *journal)
{
    free(journal->dirty.items);
}
