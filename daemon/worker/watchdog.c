#include "daemon/worker/watchdog.h"

#include <inttypes.h>

#include "common/util.h"
#include "daemon/worker/named.h"
#include "daemon/worker/state.h"

enum {
    MS = 1000000,
    /* Abandoned work gets less time if fewer would lose by the worker's end. */
    GRACE_ALONE_MS = 1000,
    GRACE_DESERTED_MS = 100,
    HOST_DELAY_MS = 50, /* Work that is launched may take this long to reach the device. */
    MAX_LISTED_CLIENTS = 3,
};

static void append_flying(struct error *error, const struct worker *worker)
{
    size_t listed = 0;
    for (const struct connection *connection = worker->connections; connection;
         connection = connection->next) {
        char tasks[768];
        if (!client_describe_flying(connection->client, tasks, sizeof tasks))
            continue;
        if (listed++ == MAX_LISTED_CLIENTS) {
            error_set(error, error->status, "%s; and other clients' tasks", error->text);
            return;
        }
        error_set(error, error->status, "%s; %s%s of process %d", error->text,
                  listed == 1 ? "in flight: " : "", tasks, connection->pid);
    }
}

/* The `culprit`, if there is one, gets the cause's status, and the others lose their worker. */
static void end(struct worker *worker, struct error *error, struct connection *culprit,
                gputask_status others)
{
    append_flying(error, worker);
    if (culprit)
        connection_close(culprit, error);
    error->status = others;
    worker_dismiss(worker, error);
    worker->events.failed(worker->events.context, error);
}

void worker_fail(struct worker *worker, const struct error *cause)
{
    struct error error = *cause;
    end(worker, &error, NULL, cause->status);
}

static uint64_t grace_ms(const struct worker *worker, const struct oldest *work)
{
    uint64_t grace = worker->settings.limits.grace_ms;
    bool shared = named_count(worker) > 0 || worker->connection_count > (work->owner ? 1 : 0);
    if (!shared && !work->owner)
        return MIN(grace, GRACE_DESERTED_MS);
    return (shared ? grace : MIN(grace, GRACE_ALONE_MS)) * MIN(work->kernels, ACCOUNT_MAX_UNSEEN);
}

/* Kernels that end unseen, as in a graph, each get their time. */
static bool is_overdue(const struct oldest *work, uint64_t stalled_ms, uint64_t limit_ms)
{
    uint64_t slack_ms = work->kernels * ENGINE_SLOW_MS + HOST_DELAY_MS;
    return stalled_ms > slack_ms &&
           (stalled_ms - slack_ms) / MIN(work->kernels, ACCOUNT_MAX_UNSEEN) >= limit_ms;
}

bool watchdog_look(struct worker *worker, uint64_t now)
{
    struct watchdog *watchdog = &worker->watchdog;
    struct oldest work = engine_oldest(worker->engine);
    uint64_t limit_ms = worker->settings.limits.kernel_ms;
    if (work.progress != watchdog->progress)
        watchdog->stalled_ns = watchdog->abandoned_ns = now;
    if (!watchdog->abandoned)
        watchdog->abandoned_ns = now;
    watchdog->progress = work.progress;
    watchdog->abandoned = work.abandoned;
    if (!work.progress)
        return false;

    struct error error;
    uint64_t abandoned_ms = (now - watchdog->abandoned_ns) / MS;
    if (work.abandoned && abandoned_ms >= grace_ms(worker, &work))
        error_set(&error, GPUTASK_CANCELLED,
                  "the worker was ended to stop a kernel that still ran %" PRIu64 " ms after %s",
                  abandoned_ms, work.owner ? "it was cancelled" : "its client had gone");
    else if (limit_ms && is_overdue(&work, (now - watchdog->stalled_ns) / MS, limit_ms))
        error_set(&error, GPUTASK_TIMEOUT,
                  "the worker was ended to stop a kernel that ran past the time limit of %" PRIu64
                  " ms",
                  limit_ms);
    else
        return work.abandoned || limit_ms;
    end(worker, &error, work.owner, GPUTASK_LOST);
    return false;
}
