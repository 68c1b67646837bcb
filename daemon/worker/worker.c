/* The worker's rhythm: serve the sockets, retire, launch, reply, and choose how to wait.
 *
 * A GPU tells of its progress through memory, which has to be watched. So the loop spins while work
 * is in flight and for a moment after, falls back to a timer for long kernels, and then sleeps. */
#include "daemon/worker/worker.h"

#include <malloc.h>
#include <sched.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/worker/meter.h"
#include "daemon/worker/named.h"
#include "daemon/worker/replies.h"
#include "daemon/worker/requests.h"
#include "daemon/worker/state.h"

enum {
    MS = 1000000,
    SPIN_FLYING_MS = 100,
    SPIN_AFTER_MS = 2,
    POLL_MS = 1,
    WATCHDOG_MS = 20,
    TRIM_MS = 1000,
    LOOK_NS = 2000, /* While spinning, between looks at the sockets. */
};

static void report(struct worker *worker)
{
    struct worker_usage now = worker_usage(worker), *last = &worker->reported;
    if (now.clients == last->clients && now.named_buffers == last->named_buffers &&
        now.busy == last->busy)
        return;
    *last = now;
    worker->events.changed(worker->events.context);
}

static void trim(struct worker *worker)
{
    engine_trim(worker->engine);
    for (struct connection *connection = worker->connections; connection;
         connection = connection->next)
        channel_shrink(&connection->channel);
    /* free() alone leaves the heap resident at the largest size that it has had. */
    malloc_trim(0);
    worker->trimmed = true;
}

/* Whoever shares this core may be the one that the worker is waiting for. */
static void on_spin(uv_idle_t *spin)
{
    if (!engine_runnable(CONTAINER_OF(spin, struct worker, spin)->engine))
        sched_yield();
}

/* It only makes the loop go round, which brings the next service. */
static void on_tick(uv_timer_t *tick)
{
}

static void on_wake(uv_async_t *wake)
{
    CONTAINER_OF(wake, struct worker, wake)->woken = true;
}

static void wake(void *context)
{
    uv_async_send(&((struct worker *)context)->wake);
}

static void choose_wait(struct worker *worker, uint64_t quiet_ms, bool watched)
{
    bool flying = engine_flying(worker->engine), polled = worker->device->polled;
    if (engine_runnable(worker->engine) || worker->stirred ||
        (polled && quiet_ms < (flying ? SPIN_FLYING_MS : SPIN_AFTER_MS))) {
        uv_idle_start(&worker->spin, on_spin);
        return;
    }
    uv_idle_stop(&worker->spin);
    mailboxes_leave(worker);
    if ((flying && polled) || engine_wanting(worker->engine))
        uv_timer_start(&worker->tick, on_tick, POLL_MS, 0);
    else if (watched)
        uv_timer_start(&worker->tick, on_tick, WATCHDOG_MS, 0);
    else if (!flying && !worker->trimmed)
        uv_timer_start(&worker->tick, on_tick, TRIM_MS - quiet_ms, 0);
}

/* Does what can be done without a system call. */
static enum progress advance(struct worker *worker, struct error *error)
{
    meter_obey(worker);
    mailboxes_serve(worker);
    programs_start(worker->programs);
    if (engine_runnable(worker->engine)) {
        engine_run(worker->engine);
        worker->stirred = true;
    }
    enum progress progress = engine_poll(worker->engine, error);
    meter_publish(worker);
    return progress == PROGRESS_NONE && worker->stirred ? PROGRESS_MADE : progress;
}

/* Work whose client has gone may never end, and then this worker must. Newcomers wait that out
 * rather than go with it: without a welcome they try again, and reach the next worker. */
static void let_in(struct worker *worker)
{
    struct oldest work = engine_oldest(worker->engine);
    if (work.abandoned && !work.owner)
        return;
    for (size_t i = 0; i < worker->newcomers.count; i++)
        connection_open(worker, worker->newcomers.items[i].socket,
                        &worker->newcomers.items[i].hello);
    worker->newcomers.count = 0;
}

static void service(uv_prepare_t *prepare)
{
    struct worker *worker = CONTAINER_OF(prepare, struct worker, service);
    struct engine *engine = worker->engine;
    struct error error;
    enum progress progress;
    uint64_t now, until = now_ns() + (worker->watched_count ? LOOK_NS : 0);
    do {
        progress = advance(worker, &error);
        now = now_ns();
    } while (progress == PROGRESS_NONE && now < until);
    if (progress == PROGRESS_FAILED) {
        worker_fail(worker, &error);
        return;
    }
    if (progress == PROGRESS_MADE) {
        worker->stirred_ns = now;
        worker->stirred = worker->trimmed = false;
    }
    uint64_t quiet_ms = (now - worker->stirred_ns) / MS;
    if (quiet_ms >= TRIM_MS && !worker->trimmed && !engine_flying(engine))
        trim(worker);
    if (worker->newcomers.count > 0)
        let_in(worker);
    if (worker->wants_query || worker->loads > 0)
        named_review(worker);
    kernels_tend(worker);
    connections_flush(worker);
    report(worker);
    choose_wait(worker, quiet_ms, watchdog_look(worker, now));
}

struct worker *worker_create(uv_loop_t *loop, struct device *device,
                             const struct worker_settings *settings,
                             const struct worker_events *events)
{
    struct worker *worker = must(calloc(1, sizeof *worker));
    worker->loop = loop;
    worker->device = device;
    worker->settings = *settings;
    worker->events = *events;
    worker->cores = uv_available_parallelism();
    worker->trimmed = true;

    uv_prepare_init(loop, &worker->service);
    uv_idle_init(loop, &worker->spin);
    uv_timer_init(loop, &worker->tick);
    uv_async_init(loop, &worker->wake, on_wake);
    uv_prepare_start(&worker->service, service);
    device->wake = wake;
    device->wake_context = worker;

    worker->engine = engine_create(loop, device, settings->account, settings->limits.memory,
                                   &reply_events, worker);
    engine_watch(worker->engine, settings->limits.kernel_ms);
    worker->programs = programs_create(loop, device);
    return worker;
}

void worker_limit(struct worker *worker, const struct worker_limits *limits)
{
    worker->settings.limits = *limits;
    engine_limit(worker->engine, limits->memory);
    engine_watch(worker->engine, limits->kernel_ms);
}

void worker_reclaimed(struct worker *worker)
{
    engine_shed(worker->engine);
}

void worker_answer(struct worker *worker, enum memory_kind kind, uint64_t granted,
                   const char *refusal)
{
    engine_grant(worker->engine, kind, granted, refusal);
}

void worker_accept(struct worker *worker, int socket, const Wire__Hello *hello)
{
    struct newcomer newcomer = {socket, *hello};
    newcomer.hello.device = NULL; /* It is only lent. */
    VECTOR_PUSH(&worker->newcomers, newcomer);
}

struct worker_usage worker_usage(const struct worker *worker)
{
    return (struct worker_usage){.clients =
                                     worker->connection_count + (uint32_t)worker->newcomers.count,
                                 .named_buffers = named_count(worker),
                                 .memory_used = engine_usage(worker->engine).memory_used,
                                 .busy = engine_busy(worker->engine) || worker->loads > 0};
}

struct survey {
    void (*visit)(void *context, const struct worker_hold *hold);
    void *context;
    pid_t client;
};

static void survey_hold(void *context, const struct buffer *buffer)
{
    const struct survey *survey = context;
    struct buffer_text name = buffer_describe(buffer);
    survey->visit(survey->context, &(struct worker_hold){survey->client, name.text});
}

void worker_each_hold(const struct worker *worker,
                      void (*visit)(void *context, const struct worker_hold *hold), void *context)
{
    for (const struct connection *connection = worker->connections; connection;
         connection = connection->next)
        client_each_hold(connection->client, survey_hold,
                         &(struct survey){visit, context, connection->pid});
}

void worker_each_client(const struct worker *worker,
                        void (*visit)(void *context, const struct worker_client *client),
                        void *context)
{
    for (const struct connection *connection = worker->connections; connection;
         connection = connection->next)
        visit(context,
              &(struct worker_client){connection->pid, client_stats(connection->client)->tasks});
}

void worker_end_client(struct worker *worker, pid_t pid, const struct error *reason)
{
    for (struct connection *connection = worker->connections, *next; connection;
         connection = next) {
        next = connection->next;
        if (connection->pid == pid)
            connection_close(connection, reason);
    }
}

void worker_dismiss(struct worker *worker, const struct error *reason)
{
    while (worker->connections)
        connection_close(worker->connections, reason);
}

static void on_closed(uv_handle_t *handle)
{
    struct worker *worker = handle->data;
    if (--worker->open_handles == 0)
        free(worker);
}

void worker_destroy(struct worker *worker)
{
    named_free(worker);
    programs_release(worker->programs);
    engine_destroy(worker->engine);
    arena_free(&worker->arena);
    free(worker->newcomers.items);
    free(worker->variables.items);
    free(worker->bindings.items);

    uv_handle_t *owned[] = {(uv_handle_t *)&worker->service, (uv_handle_t *)&worker->spin,
                            (uv_handle_t *)&worker->tick, (uv_handle_t *)&worker->wake};
    worker->open_handles = COUNT_OF(owned);
    for (size_t i = 0; i < COUNT_OF(owned); i++) {
        owned[i]->data = worker;
        uv_close(owned[i], on_closed);
    }
}
