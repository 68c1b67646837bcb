/* Opens and closes the queue, and drives it from the loop's review and from a timer. */
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum {
    /* We must poll for a command's end, and for memory that an outside program has freed. */
    TICK_MS = 200,
    IDLE_TICK_MS = 60000,
};

struct queue *queue_open(struct worker_pool *pool)
{
    struct server *server = pool->server;
    struct queue *queue = must(calloc(1, sizeof *queue));
    struct error logged;

    queue->server = server;
    queue->pool = pool;
    queue->journal.on_commit = sessions_review;
    queue->oldest_retention_ms = UINT64_MAX;
    queue->folder = folder_choose(server->config.state, server->endpoint.path, "queue");
    uv_timer_init(&server->loop, &queue->tick);
    queue->tick.data = queue;
    recovery_open(queue, false, &logged);
    return queue;
}

static bool has_live_jobs(const struct queue *queue)
{
    for (size_t i = 0; i < queue->owners.count; i++)
        if (queue->owners.items[i]->pending > 0)
            return true;
    return queue->running;
}

static void on_tick(uv_timer_t *timer)
{
    struct queue *queue = timer->data;
    struct error logged;

    recovery_open(queue, false, &logged);
    inspect_jobs(queue);
    retention_apply(queue);
    queue->may_admit = true;
}

/* UINT64_MAX if no tick is needed. */
static uint64_t next_tick_ms(const struct queue *queue)
{
    if (has_live_jobs(queue) || queue->journal.is_failing)
        return TICK_MS;
    /* The previous daemon may be about to unlock the store. */
    if (!queue->is_open && *queue->failure.text && store_exists(queue->folder))
        return 5 * TICK_MS;
    if (queue->oldest_retention_ms == UINT64_MAX)
        return UINT64_MAX;
    return MIN(MAX(retention_next_ms(queue), TICK_MS), IDLE_TICK_MS);
}

void queue_review(struct queue *queue)
{
    runners_launch(queue);
    admission_review(queue);
    /* A daemon that is stopping does not wait for a disk that fails. */
    if (!queue->server->stopping || !queue->journal.is_failing)
        journal_flush(queue);

    uint64_t delay = next_tick_ms(queue);
    if (delay != UINT64_MAX &&
        (!uv_is_active((uv_handle_t *)&queue->tick) || delay < uv_timer_get_due_in(&queue->tick)))
        uv_timer_start(&queue->tick, on_tick, delay, 0);
}

bool queue_is_busy(const struct queue *queue)
{
    const struct journal *journal = &queue->journal;

    if (!queue->server->stopping)
        return queue->sessions || has_live_jobs(queue) || journal_is_busy(queue);
    return runners_live(queue) || journal->begun > journal->ended;
}

void queue_end(struct queue *queue)
{
    runners_kill(queue);
}

static void on_closed(uv_handle_t *tick)
{
    struct queue *queue = tick->data;

    for (size_t i = 0; i < queue->jobs.count; i++) {
        job_release_memory(queue->jobs.items[i]);
        job_free(queue->jobs.items[i]);
    }
    for (size_t i = 0; i < queue->owners.count; i++)
        free(queue->owners.items[i]);
    free(queue->jobs.items);
    free(queue->owners.items);
    free(queue->monitored.items);
    free(queue->folder);
    journal_free(&queue->journal);
    store_close(&queue->store);
    free(queue);
}

void queue_close(struct queue *queue)
{
    sessions_close(queue);
    uv_close((uv_handle_t *)&queue->tick, on_closed);
}
