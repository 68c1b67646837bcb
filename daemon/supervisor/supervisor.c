/* The supervisor's event loop. It connects the layers, routes new clients, and stops the daemon.
 *
 * Callbacks mostly just record what has happened. Each time that the loop is about to sleep,
 * on_review() asks each layer in turn to *review* its state and do what is now due. */
#include "daemon/supervisor/supervisor.h"

#include <err.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/private.h"

/* How long a private daemon waits for the client that has started it. */
enum { FIRST_CLIENT_TIMEOUT_MS = 10000 };
/* This is less than a client waits, so that the client gets the reason. */
enum { LOOKUP_TIMEOUT_MS = 50000 };

static const int signal_numbers[SUPERVISOR_SIGNALS] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

/* Also looks up a user again whom the queue would refuse, since they may be allowed by now. */
static bool needs_lookup(const struct supervisor *supervisor, const struct connection *connection)
{
    struct user *user = connection->user;
    struct error ignored;

    return !user->is_known || (connection->hello.queue &&
                               !users_allow(&supervisor->server.users, &user->identity, &ignored) &&
                               !users_refresh(&supervisor->server.users, user));
}

static void on_lookup_timeout(struct connection *connection)
{
    struct error reason;

    error_set(&reason, GPUTASK_UNAVAILABLE,
              "the user database has not answered for uid %u in %d s; tell an administrator",
              connection->user->uid, LOOKUP_TIMEOUT_MS / 1000);
    connection_refuse(connection, &reason);
}

static void on_hello(struct listener *listener, struct connection *connection)
{
    struct supervisor *supervisor = CONTAINER_OF(listener, struct supervisor, listener);

    if (needs_lookup(supervisor, connection))
        connection_wait(connection, &supervisor->awaiting_lookup);
    else if (connection->hello.status)
        status_request(&supervisor->status, connection);
    else if (connection->hello.queue)
        queue_accept(supervisor->queue, connection);
    else
        placement_admit(&supervisor->placement, connection);
}

static void review_lookups(struct supervisor *supervisor)
{
    struct connection *connection, *next;

    reload_review(&supervisor->reload);
    if (users_collect(&supervisor->server.users))
        workers_apply_limits(&supervisor->pool);
    DL_FOREACH_SAFE (supervisor->awaiting_lookup.first, connection, next)
        if (!connection->user->lookup)
            on_hello(&supervisor->listener, connection);
}

static void end_work(struct supervisor *supervisor)
{
    struct error reason;

    error_set(&reason, GPUTASK_LOST, "the daemon has stopped");
    workers_stop(&supervisor->pool, &reason);
    queue_end(supervisor->queue);
}

static void on_grace_over(uv_timer_t *timer)
{
    end_work(timer->loop->data);
}

/* Closes clients that have no worker yet without a reply, so that they try the next daemon. */
static void stop(struct supervisor *supervisor)
{
    sd_notify(false, "STOPPING=1");
    supervisor->server.stopping = true;
    listener_stop(&supervisor->listener);
    socket_watch_stop(&supervisor->socket_watch);
    private_release(&supervisor->server.endpoint);
    endpoint_release(&supervisor->server.endpoint);
    wait_list_close(&supervisor->awaiting_lookup, NULL);
    wait_list_close(&supervisor->placement.at_limit, NULL);
    wait_list_close(&supervisor->placement.awaiting_memory, NULL);
    for (struct worker *worker = supervisor->pool.workers; worker; worker = worker->later)
        wait_list_close(&worker->waiting, NULL);
    uv_timer_start(&supervisor->grace, on_grace_over, supervisor->server.config.grace_ms, 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct supervisor *supervisor = handle->loop->data;

    if (number == SIGHUP) {
        supervisor->reload.is_wanted = true;
        reload_review(&supervisor->reload);
    } else if (number == SIGUSR1) {
        supervisor->exits_when_idle = true;
        log_line("exiting as soon as no work would be lost");
    } else if (!supervisor->server.stopping) {
        stop(supervisor);
    } else {
        end_work(supervisor);
    }
}

static bool is_lingering(struct supervisor *supervisor)
{
    if (supervisor->lingered_for != supervisor->listener.accepted) {
        supervisor->lingered_for = supervisor->listener.accepted;
        uv_timer_start(&supervisor->linger, wake_loop, supervisor->server.config.idle_exit_ms, 0);
    }
    return uv_is_active((uv_handle_t *)&supervisor->linger);
}

static bool has_connections(const struct supervisor *supervisor)
{
    for (const struct user *user = supervisor->server.users.first; user; user = user->hh.next)
        if (user->connections > 0)
            return true;
    return false;
}

/* Whether stopping now would lose anyone's work. */
static bool has_work(const struct supervisor *supervisor)
{
    for (const struct worker *worker = supervisor->pool.workers; worker; worker = worker->later)
        if (!worker_is_idle(worker))
            return true;
    FOR_EACH_DEVICE (&supervisor->server.devices, device)
        for (const struct worker_group *group = device->groups; group; group = group->next)
            if (group_has_live_buffers(group))
                return true;
    return has_connections(supervisor) || queue_is_busy(supervisor->queue);
}

static void set_signal_mask(int how)
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        sigaddset(&set, signal_numbers[i]);
    sigprocmask(how, &set, NULL);
}

void supervisor_block_signals(void)
{
    set_signal_mask(SIG_BLOCK);
}

static void finish(struct supervisor *supervisor)
{
    supervisor_block_signals();
    end_work(supervisor);
    queue_close(supervisor->queue);
    nvml_monitor_close(&supervisor->nvml);
    workers_close(&supervisor->pool);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        uv_close((uv_handle_t *)&supervisor->signals[i], NULL);
    uv_close((uv_handle_t *)&supervisor->review, NULL);
    uv_close((uv_handle_t *)&supervisor->grace, NULL);
    uv_close((uv_handle_t *)&supervisor->linger, NULL);
    uv_close((uv_handle_t *)&supervisor->retry, NULL);
    uv_close((uv_handle_t *)&supervisor->watchdog, NULL);
}

static void on_review(uv_prepare_t *handle)
{
    struct supervisor *supervisor = handle->loop->data;
    bool is_unwanted =
        supervisor->is_private && !is_lingering(supervisor) && !supervisor->pool.workers;
    /* The daemon that has taken the socket is waiting for the queue and the named buffers. */
    bool must_go = supervisor->socket_watch.is_displaced;

    if (!supervisor->server.stopping &&
        (must_go || ((supervisor->exits_when_idle || is_unwanted) && !has_work(supervisor))))
        stop(supervisor);
    review_lookups(supervisor);
    queue_review(supervisor->queue);
    placement_review(&supervisor->placement);
    workers_review(&supervisor->pool);
    status_review(&supervisor->status);
    if ((supervisor->reload.reading || users_await_answers(&supervisor->server.users)) &&
        !uv_is_active((uv_handle_t *)&supervisor->retry))
        uv_timer_start(&supervisor->retry, wake_loop, BACKGROUND_POLL_MS, 0);
    if (supervisor->server.stopping && !supervisor->pool.workers && !has_connections(supervisor) &&
        !queue_is_busy(supervisor->queue))
        finish(supervisor);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

static void report_ready(struct supervisor *supervisor)
{
    uint64_t period_us;

    if (sd_watchdog_enabled(false, &period_us) > 0)
        uv_timer_start(&supervisor->watchdog, on_watchdog, 0, MAX(period_us / 1000 / 3, 1));
    sd_notify(false, "READY=1");
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

void supervise(struct supervisor *supervisor)
{
    uv_loop_t *loop = &supervisor->server.loop;

    int failure = uv_loop_init(loop);
    if (failure)
        errx(EX_OSERR, "cannot start the event loop: %s", uv_strerror(failure));
    loop->data = supervisor;
    /* libuv starts its threads at their first use, and aborts if it cannot. Start them now, when an
     * abort loses nothing, and they inherit a mask that leaves our signals to this thread. */
    uv_work_t first_use;
    uv_queue_work(loop, &first_use, do_nothing, NULL);

    supervisor->server.users = (struct users){
        .config = &supervisor->server.config,
        .serves_others = geteuid() == 0 && !supervisor->is_private,
    };
    supervisor->awaiting_lookup =
        (struct wait_list){.timeout_ms = LOOKUP_TIMEOUT_MS, .timed_out = on_lookup_timeout};
    accounts_init(&supervisor->server.devices);
    nvml_monitor_init(&supervisor->nvml, &supervisor->server);
    workers_init(&supervisor->pool, &supervisor->server, &supervisor->nvml);
    supervisor->queue = queue_open(&supervisor->pool);
    placement_init(&supervisor->placement, &supervisor->pool, supervisor->queue,
                   &supervisor->awaiting_lookup);
    status_init(&supervisor->status, &supervisor->pool, supervisor->queue);
    supervisor->reload =
        (struct reload){.pool = &supervisor->pool, .path = supervisor->config_path};
    uv_update_time(loop);
    listener_start(&supervisor->listener, loop, supervisor->server.endpoint.socket,
                   &supervisor->server.users, on_hello);
    socket_watch_start(&supervisor->socket_watch, &supervisor->server, &supervisor->listener,
                       supervisor->is_private);
    uv_timer_init(loop, &supervisor->grace);
    uv_timer_init(loop, &supervisor->watchdog);
    uv_timer_init(loop, &supervisor->linger);
    uv_timer_init(loop, &supervisor->retry);
    if (supervisor->is_private)
        uv_timer_start(&supervisor->linger, wake_loop, FIRST_CLIENT_TIMEOUT_MS, 0);
    uv_prepare_init(loop, &supervisor->review);
    uv_prepare_start(&supervisor->review, on_review);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        uv_signal_init(loop, &supervisor->signals[i]);
        uv_signal_start(&supervisor->signals[i], on_signal, signal_numbers[i]);
    }
    set_signal_mask(SIG_UNBLOCK);
    report_ready(supervisor);

    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    workers_free(&supervisor->pool);
    accounts_free(&supervisor->server.devices);
    reload_abandon(&supervisor->reload);
    users_free(&supervisor->server.users);
}
