#include "daemon/worker/watchdog.h"

#include <inttypes.h>

#include "common/util.h"

enum {
    /* Abandoned work gets less time if fewer would lose by the worker's end. */
    GRACE_ALONE_MS = 1000,
    GRACE_UNUSED_MS = 100,
    HOST_DELAY_MS = 50, /* Work that is launched may take this long to reach the device. */
    MAX_LISTED_CLIENTS = 3,
};

static void append_running_tasks(struct error *error, const struct server *server)
{
    size_t listed = 0;
    for (const struct connection *connection = server->connections.first; connection;
         connection = connection->next) {
        char tasks[768];
        if (!client_describe_running(connection->client, tasks, sizeof tasks))
            continue;
        if (listed++ == MAX_LISTED_CLIENTS) {
            error_set(error, error->status, "%s; and other clients' tasks", error->text);
            return;
        }
        error_set(error, error->status, "%s; %s%s of process %d", error->text,
                  listed == 1 ? "in flight: " : "", tasks, connection->pid);
    }
}

void watchdog_disconnect(struct server *server, struct error *error, struct connection *culprit,
                         gputask_status others)
{
    append_running_tasks(error, server);
    if (culprit)
        server_close(culprit, error);
    error->status = others;
    server_close_all(server, error);
}

static uint64_t grace_ms(const struct server *server, const struct oldest *work, uint64_t grace)
{
    bool shared = named_count(server->decoder->named) > 0 ||
                  server->connections.count > (work->owner ? 1 : 0);
    if (!shared && !work->owner)
        return MIN(grace, GRACE_UNUSED_MS);
    return (shared ? grace : MIN(grace, GRACE_ALONE_MS)) * MIN(work->kernels, ACCOUNT_MAX_UNSEEN);
}

/* The ends of kernels in a graph are not visible, so each kernel adds to the time allowed. */
static bool is_overdue(const struct oldest *work, uint64_t stalled_ms, uint64_t limit_ms)
{
    uint64_t slack_ms = work->kernels * ENGINE_SLOW_MS + HOST_DELAY_MS;
    return stalled_ms > slack_ms &&
           (stalled_ms - slack_ms) / MIN(work->kernels, ACCOUNT_MAX_UNSEEN) >= limit_ms;
}

enum watchdog_result watchdog_check(struct watchdog *watchdog, struct server *server, uint64_t now,
                                    struct error *error)
{
    struct oldest work = engine_oldest(server->decoder->engine);
    uint64_t limit_ms = watchdog->kernel_ms;
    if (work.progress != watchdog->progress)
        watchdog->stalled_ns = watchdog->abandoned_ns = now;
    if (!watchdog->abandoned)
        watchdog->abandoned_ns = now;
    watchdog->progress = work.progress;
    watchdog->abandoned = work.abandoned;
    if (!work.progress)
        return WATCHDOG_IDLE;

    uint64_t abandoned_ms = (now - watchdog->abandoned_ns) / NS_PER_MS;
    if (work.abandoned && abandoned_ms >= grace_ms(server, &work, watchdog->grace_ms))
        error_set(error, GPUTASK_CANCELLED,
                  "the worker was ended to stop a kernel that still ran %" PRIu64 " ms after %s",
                  abandoned_ms, work.owner ? "it was cancelled" : "its client had gone");
    else if (limit_ms && is_overdue(&work, (now - watchdog->stalled_ns) / NS_PER_MS, limit_ms))
        error_set(error, GPUTASK_TIMEOUT,
                  "the worker was ended to stop a kernel that ran past the time limit of %" PRIu64
                  " ms",
                  limit_ms);
    else
        return work.abandoned || limit_ms ? WATCHDOG_WATCHING : WATCHDOG_IDLE;
    watchdog_disconnect(server, error, work.owner, GPUTASK_LOST);
    return WATCHDOG_EXPIRED;
}
