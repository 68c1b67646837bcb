/* The worker's main loop. Each pass reads requests, launches tasks, retires those that have
 * finished, sends replies, and chooses how to wait.
 *
 * A GPU reports its progress through memory, which has to be polled. So the loop spins while work
 * is in flight and for a moment after, falls back to a timer for long kernels, and then sleeps. */
#include "daemon/worker/worker.h"

#include <malloc.h>
#include <sched.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/worker/server.h"
#include "daemon/worker/watchdog.h"

enum {
    SPIN_IN_FLIGHT_MS = 100,
    SPIN_AFTER_MS = 2,
    POLL_MS = 1,
    WATCHDOG_MS = 20,
    TRIM_MS = 1000,
    SOCKET_POLL_NS = 2000, /* While spinning, between polls of the sockets. */
};

struct pending_client {
    int socket;
    Wire__Hello hello;
};

struct worker {
    struct device *device;
    struct worker_settings settings;
    struct worker_events events;
    struct engine_events engine_events;
    struct engine *engine;
    struct programs *programs;
    struct named_table named;
    struct decoder decoder;
    struct server server;
    struct watchdog watchdog;
    VECTOR(struct pending_client) pending; /* Not yet welcomed. */

    uv_prepare_t service; /* Runs before each poll of the sockets. */
    uv_idle_t spin;       /* While it is active, that poll does not wait. */
    uv_timer_t tick;
    uv_async_t wake;
    unsigned open_handles;
    bool woken, trimmed;
    uint64_t last_activity_ns;
    struct worker_usage reported;
};

/* Shows the supervisor, through the account, what the worker is doing. */
static void publish_activity(struct worker *worker)
{
    struct account *account = worker->settings.account;
    uint32_t activity = (engine_has_device_work(worker->engine) ? ACCOUNT_IN_FLIGHT : 0) |
                        (engine_wanting(worker->engine) ? ACCOUNT_WAITING : 0);
    atomic_store_explicit(&account->progress, engine_progress(worker->engine),
                          memory_order_relaxed);
    if (activity == atomic_load_explicit(&account->activity, memory_order_relaxed))
        return;
    account->activity = activity;
    if (activity && !account->watched) {
        account->watched = true;
        worker->events.changed(worker->events.context);
    }
}

static void on_need(void *owner, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    const struct worker *worker = CONTAINER_OF(owner, struct worker, server.connections);
    worker->events.need(worker->events.context, kind, bytes, gathered);
}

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
    server_trim(&worker->server);
    /* free() alone leaves the heap resident at the largest size that it has had. */
    malloc_trim(0);
    worker->trimmed = true;
}

/* The process that the worker is waiting for may need this core. */
static void on_spin(uv_idle_t *spin)
{
    if (!engine_runnable(CONTAINER_OF(spin, struct worker, spin)->engine))
        sched_yield();
}

/* The timer only wakes the loop, which then calls service(). */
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
    bool in_flight = engine_has_device_work(worker->engine), polled = worker->device->polled;
    bool spins = engine_runnable(worker->engine) || worker->server.had_activity ||
                 (polled && quiet_ms < (in_flight ? SPIN_IN_FLIGHT_MS : SPIN_AFTER_MS));
    if (!spins)
        server_leave_mailboxes(&worker->server);
    if (spins || worker->server.had_activity) {
        uv_idle_start(&worker->spin, on_spin);
        return;
    }
    uv_idle_stop(&worker->spin);
    if ((in_flight && polled) || engine_wanting(worker->engine))
        uv_timer_start(&worker->tick, on_tick, POLL_MS, 0);
    else if (watched)
        uv_timer_start(&worker->tick, on_tick, WATCHDOG_MS, 0);
    else if (!in_flight && !worker->trimmed)
        uv_timer_start(&worker->tick, on_tick, TRIM_MS - quiet_ms, 0);
}

/* Does what can be done without a system call. */
static enum progress advance(struct worker *worker, struct error *error)
{
    const struct account *account = worker->settings.account;
    engine_share(worker->engine, account->contended, account->throttle);
    server_poll_mailboxes(&worker->server);
    programs_start(worker->programs);
    if (engine_runnable(worker->engine)) {
        engine_run(worker->engine);
        worker->server.had_activity = true;
    }
    enum progress progress = engine_poll(worker->engine, error);
    publish_activity(worker);
    return progress == PROGRESS_NONE && worker->server.had_activity ? PROGRESS_MADE : progress;
}

/* Work whose client has gone may never end, and then this worker must. New clients wait until that
 * is decided. If they get no welcome they try again, and reach the next worker. */
static void welcome_pending(struct worker *worker)
{
    struct oldest work = engine_oldest(worker->engine);
    if (work.abandoned && !work.owner)
        return;
    for (size_t i = 0; i < worker->pending.count; i++)
        server_open(&worker->server, worker->pending.items[i].socket,
                    &worker->pending.items[i].hello);
    worker->pending.count = 0;
}

static void service(uv_prepare_t *prepare)
{
    struct worker *worker = CONTAINER_OF(prepare, struct worker, service);
    struct engine *engine = worker->engine;
    struct error error;
    enum progress progress;
    uint64_t now, until = now_ns() + (worker->server.watched_count ? SOCKET_POLL_NS : 0);
    do {
        progress = advance(worker, &error);
        now = now_ns();
    } while (progress == PROGRESS_NONE && now < until);
    if (progress == PROGRESS_FAILED) {
        watchdog_disconnect(&worker->server, &error, NULL, error.status);
        worker->events.failed(worker->events.context, &error);
        return;
    }
    if (progress == PROGRESS_MADE) {
        worker->last_activity_ns = now;
        worker->server.had_activity = worker->trimmed = false;
    }
    uint64_t quiet_ms = (now - worker->last_activity_ns) / NS_PER_MS;
    if (quiet_ms >= TRIM_MS && !worker->trimmed && !engine_has_device_work(engine))
        trim(worker);
    if (worker->pending.count > 0)
        welcome_pending(worker);
    decoder_poll(&worker->decoder, worker->woken);
    worker->woken = false;
    struct unloading *unloading =
        programs_sweep(worker->programs, !engine_has_device_work(engine), engine_is_quiet(engine));
    if (unloading)
        engine_unload(engine, unloading);
    server_flush(&worker->server);
    report(worker);
    enum watchdog_result verdict = watchdog_check(&worker->watchdog, &worker->server, now, &error);
    if (verdict == WATCHDOG_EXPIRED)
        worker->events.failed(worker->events.context, &error);
    choose_wait(worker, quiet_ms, verdict == WATCHDOG_WATCHING);
}

static void watch_kernels(struct worker *worker, const struct worker_limits *limits)
{
    worker->watchdog.kernel_ms = limits->kernel_ms;
    worker->watchdog.grace_ms = limits->grace_ms;
    engine_watch(worker->engine, limits->kernel_ms);
}

struct worker *worker_create(uv_loop_t *loop, struct device *device,
                             const struct worker_settings *settings,
                             const struct worker_events *events)
{
    struct worker *worker = must(calloc(1, sizeof *worker));
    worker->device = device;
    worker->settings = *settings;
    worker->events = *events;
    worker->trimmed = true;

    uv_prepare_init(loop, &worker->service);
    uv_idle_init(loop, &worker->spin);
    uv_timer_init(loop, &worker->tick);
    uv_async_init(loop, &worker->wake, on_wake);
    uv_prepare_start(&worker->service, service);
    device->wake = wake;
    device->wake_context = worker;

    worker->programs = programs_create(loop, device);
    programs_warm(worker->programs);
    worker->engine_events = reply_events;
    worker->engine_events.need = on_need;
    worker->engine_events.fuse = maps_fuse;
    worker->engine = engine_create(loop, device, settings->account, settings->limits.memory,
                                   &worker->engine_events, &worker->server.connections);
    worker->named =
        (struct named_table){loop,
                             device,
                             worker->engine,
                             settings->registry,
                             settings->registry_size,
                             worker->settings.limits.memory,
                             .events = {events->context, events->allocation, events->query}};
    worker->decoder = (struct decoder){device, worker->engine, worker->programs, &worker->named,
                                       .connections = &worker->server.connections};
    worker->server = (struct server){loop, &worker->decoder, settings->device_name,
                                     .cores = uv_available_parallelism()};
    watch_kernels(worker, &settings->limits);
    return worker;
}

void worker_limit(struct worker *worker, const struct worker_limits *limits)
{
    worker->settings.limits = *limits;
    engine_limit(worker->engine, limits->memory);
    watch_kernels(worker, limits);
}

void worker_restore(struct worker *worker, const struct named_allocation *allocation, size_t count)
{
    named_restore(&worker->named, allocation, count);
}

void worker_answer_query(struct worker *worker, const struct saved_info *info)
{
    decoder_answer_query(&worker->decoder, info);
}

void worker_save(struct worker *worker, const struct saved_info *file)
{
    named_save(&worker->named, file, &worker->settings.account->saved);
}

void worker_trim(struct worker *worker)
{
    engine_shed(worker->engine);
}

void worker_grant(struct worker *worker, enum memory_kind kind, uint64_t granted,
                  const char *refusal)
{
    engine_grant(worker->engine, kind, granted, refusal);
}

void worker_accept(struct worker *worker, int socket, const Wire__Hello *hello)
{
    struct pending_client client = {socket, *hello};
    client.hello.device = NULL; /* It is only lent. */
    VECTOR_PUSH(&worker->pending, client);
}

struct worker_usage worker_usage(const struct worker *worker)
{
    return (struct worker_usage){.clients = worker->server.connections.count +
                                            (uint32_t)worker->pending.count,
                                 .named_buffers = named_count(&worker->named),
                                 .memory_used = engine_usage(worker->engine).memory_used,
                                 .busy = engine_busy(worker->engine) || worker->named.loads > 0};
}

struct visitor {
    void (*visit)(void *context, const struct worker_acquisition *acquisition);
    void *context;
    pid_t client;
};

static void visit_acquisition(void *context, const struct buffer *buffer)
{
    const struct visitor *visitor = context;
    struct buffer_text name = buffer_describe(buffer);
    visitor->visit(visitor->context, &(struct worker_acquisition){visitor->client, name.text});
}

void worker_each_acquisition(const struct worker *worker,
                             void (*visit)(void *context,
                                           const struct worker_acquisition *acquisition),
                             void *context)
{
    for (const struct connection *connection = worker->server.connections.first; connection;
         connection = connection->next)
        client_each_acquired(connection->client, visit_acquisition,
                             &(struct visitor){visit, context, connection->pid});
}

size_t worker_list_named(const struct worker *worker, char **names, size_t most)
{
    size_t count = 0;

    for (struct named *named = worker->named.buffers; named && count < most; named = named->hh.next)
        names[count++] = named->name;
    return count;
}

void worker_each_client(const struct worker *worker,
                        void (*visit)(void *context, const struct worker_client *client),
                        void *context)
{
    for (const struct connection *connection = worker->server.connections.first; connection;
         connection = connection->next)
        visit(context,
              &(struct worker_client){connection->pid, client_stats(connection->client)->tasks});
}

void worker_disconnect(struct worker *worker, pid_t pid, const struct error *reason)
{
    for (struct connection *connection = worker->server.connections.first, *next; connection;
         connection = next) {
        next = connection->next;
        if (connection->pid == pid)
            server_close(connection, reason);
    }
}

void worker_disconnect_all(struct worker *worker, const struct error *reason)
{
    server_close_all(&worker->server, reason);
}

static void on_closed(uv_handle_t *handle)
{
    struct worker *worker = handle->data;
    if (--worker->open_handles == 0)
        free(worker);
}

void worker_destroy(struct worker *worker)
{
    named_free(&worker->named);
    programs_release(worker->programs);
    engine_destroy(worker->engine);
    decoder_free(&worker->decoder);
    free(worker->pending.items);

    uv_handle_t *owned[] = {(uv_handle_t *)&worker->service, (uv_handle_t *)&worker->spin,
                            (uv_handle_t *)&worker->tick, (uv_handle_t *)&worker->wake};
    worker->open_handles = COUNT_OF(owned);
    for (size_t i = 0; i < COUNT_OF(owned); i++) {
        owned[i]->data = worker;
        uv_close(owned[i], on_closed);
    }
}
