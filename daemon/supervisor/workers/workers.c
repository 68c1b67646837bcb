/* Drives all workers from the loop's review, and acts on many of them at once. */
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"

enum {
    MAX_UNREAD_ORDERS = 1 << 20,
    UNSEEN_MS = 10000, /* What thousands of short kernels in one submission may add to the limit. */
};

static void enforce_time_limit(struct meter *meter, uint64_t stalled_ms)
{
    struct worker *worker = CONTAINER_OF(meter, struct worker, meter);
    uint64_t limit_ms = worker->group->user->limits.time_ms;

    if (limit_ms < UINT64_MAX / ACCOUNT_MAX_UNSEEN &&
        stalled_ms >
            hard_limit_ms(&worker->pool->server->config, limit_ms * ACCOUNT_MAX_UNSEEN) + UNSEEN_MS)
        worker_kill(worker, "a kernel has outlived the time limit");
}

void workers_init(struct worker_pool *pool, struct server *server, struct nvml_monitor *nvml)
{
    *pool = (struct worker_pool){.server = server, .nvml = nvml};
    sampler_init(&pool->sampler, server, enforce_time_limit);
    uv_timer_init(&server->loop, &pool->lock_retry);
    saved_scan(pool);
    spare_init(pool);
}

void workers_close(struct worker_pool *pool)
{
    sampler_close(&pool->sampler);
    spare_close(pool);
    uv_close((uv_handle_t *)&pool->lock_retry, NULL);
}

void workers_free(struct worker_pool *pool)
{
    struct worker_group *group, *next;

    FOR_EACH_DEVICE (&pool->server->devices, device)
        LL_FOREACH_SAFE (device->groups, group, next)
            free(group);
    free(pool->buffers_folder);
}

static void send_client(struct worker *worker, struct connection *connection)
{
    uint64_t time_limit_ms = connection->hello.time_limit_ms;
    uint64_t job_limit_ms = connection->user->limits.time_ms;

    if (connection->hello.job && job_limit_ms != UINT64_MAX &&
        (time_limit_ms == 0 || time_limit_ms > job_limit_ms))
        connection->hello.time_limit_ms = time_limit_ms = job_limit_ms;
    if (channel_put_with(&worker->control, CONTROL__ORDER__ORDER_CLIENT, &connection->hello.base,
                         connection->channel.fd)) {
        worker->descriptors_sent++;
        if (connection->hello.isolated && time_limit_ms)
            worker_set_deadline(worker,
                                hard_limit_ms(&worker->pool->server->config, time_limit_ms));
    }
    connection_close(connection);
}

/* Sends one query at a time, so that none pile up for a stopped worker. */
static void send_status_query(struct worker *worker)
{
    Control__StatusQuery query = CONTROL__STATUS_QUERY__INIT;

    if (worker->status_asked == worker->pool->status_serial ||
        worker->status_asked != worker_status_serial(worker))
        return;
    query.serial = worker->status_asked = worker->pool->status_serial;
    worker->status_asked_at_ms = uv_now(&worker->pool->server->loop);
    worker_order(worker, CONTROL__ORDER__ORDER_STATUS_QUERY, &query.base);
}

static void on_idle(uv_timer_t *timer)
{
    if (worker_is_idle(timer->data))
        worker_end(timer->data);
}

static void review_idleness(struct worker *worker)
{
    const struct worker_pool *pool = worker->pool;
    const struct device *device = worker->group->device;
    bool may_get_clients =
        !worker->meter.isolated || (worker->is_for_command && worker->meter.reservation);

    if (!worker_is_idle(worker))
        uv_timer_stop(&worker->idle);
    else if (pool->server->stopping && worker->state->named_buffers > 0)
        saved_save_and_end(worker);
    else if (!may_get_clients || pool->server->stopping || device->drained || device->wanted)
        worker_end(worker);
    else if (!uv_is_active((uv_handle_t *)&worker->idle))
        uv_timer_start(&worker->idle, on_idle, pool->server->config.idle_exit_ms, 0);
}

static void on_control(uv_poll_t *poll, int status, int events)
{
    struct worker *worker = poll->data;

    /* An error stops the polling, and can come while the last report is still unread. */
    if (status < 0)
        worker->polled = 0;
    if (status < 0 || events & UV_READABLE)
        reports_read(worker);
}

static void worker_review(struct worker *worker)
{
    if (worker->phase == WORKER_STARTING && !worker->has_begun)
        worker_begin(worker);
    if (worker->phase == WORKER_SERVING) {
        while (worker->waiting.first && worker_may_take_descriptor(worker))
            send_client(worker, worker->waiting.first);
        if (worker->query && worker_may_take_descriptor(worker))
            saved_answer(worker);
        send_status_query(worker);
        grants_send_trim(worker);
        review_idleness(worker);
    }
    if (worker->phase != WORKER_ENDING && channel_unsent(&worker->control) > MAX_UNREAD_ORDERS)
        worker_kill(worker, "it does not read its orders");

    bool blocked =
        worker->phase != WORKER_ENDING && channel_send(&worker->control) == CHANNEL_AGAIN;
    int events = UV_READABLE | (blocked ? UV_WRITABLE : 0);
    if (worker->polled >= 0 && worker->polled != events) {
        worker->polled = events;
        uv_poll_start(&worker->poll, events, on_control);
    }
}

/* Throttling cannot recall work in flight, so workers keep little of it where users share. */
static void mark_contention(const struct device *device)
{
    const struct worker_group *group;
    struct worker *worker;
    size_t present = 0;

    LL_FOREACH (device->groups, group)
        present += group->workers != NULL;
    LL_FOREACH (device->groups, group)
        DL_FOREACH (group->workers, worker)
            if (worker->meter.account->contended != (present > 1))
                worker->meter.account->contended = present > 1;
}

/* When the daemon stops, named buffers that have no worker get one, which saves them and exits. */
static void start_saver(struct worker_group *group)
{
    struct named_registry *registry = &group->registry;
    struct error error = {.text = "their worker has died"};
    const struct worker *worker;

    DL_SEARCH_SCALAR(group->workers, worker, meter.isolated, false);
    if (worker)
        return;
    if (!registry_is_empty(registry)) {
        registry->is_last_try = !registry->is_last_try && worker_start(group, false, &error);
        if (registry->is_last_try)
            return;
        log_at(LOG_WARNING, "cannot save the named buffers of uid %u on %s: %s", group->user->uid,
               group->device->name, error.text);
    }
    registry_clear(group);
    saved_close(group);
}

void workers_review(struct worker_pool *pool)
{
    FOR_EACH_DEVICE (&pool->server->devices, device) {
        for (struct worker_group *each = device->groups; each && pool->server->stopping;
             each = each->next)
            start_saver(each);
        mark_contention(device);
    }
    /* An answer to one worker may reclaim from any other, so answer all before sending orders. */
    for (struct worker *worker = pool->workers; worker; worker = worker->later)
        if (worker->phase == WORKER_SERVING)
            grants_review(worker);
    for (struct worker *worker = pool->workers; worker; worker = worker->later)
        worker_review(worker);
}

void workers_apply_limits(struct worker_pool *pool)
{
    for (struct worker *worker = pool->workers; worker; worker = worker->later)
        grants_send_limits(worker);
    FOR_EACH_DEVICE (&pool->server->devices, device)
        ledger_balance(pool->server, device);
}

uint64_t workers_query_status(struct worker_pool *pool)
{
    return ++pool->status_serial;
}

bool workers_use_device(const struct device *device, const struct user *except)
{
    const struct worker_group *group;

    LL_FOREACH (device->groups, group)
        if (group->user != except && (group->workers || !registry_is_empty(&group->registry)))
            return true;
    return false;
}

static void send_disconnect(struct worker *worker, pid_t pid, const struct error *reason)
{
    Control__Disconnect order = CONTROL__DISCONNECT__INIT;

    order.pid = (uint32_t)pid;
    order.status = reason->status;
    order.message = (char *)reason->text;
    worker_order(worker, CONTROL__ORDER__ORDER_DISCONNECT, &order.base);
}

static void end_group(struct worker_group *group, const struct error *reason)
{
    struct worker *worker;

    registry_clear(group);
    saved_drop(group);
    DL_FOREACH (group->workers, worker) {
        wait_list_close(&worker->waiting, reason);
        send_disconnect(worker, 0, reason);
        worker->drops_registry = true;
        worker_end(worker);
    }
}

void workers_end(struct worker_pool *pool, const struct user *user, const struct device *device,
                 const struct error *reason)
{
    struct worker_group *group;

    FOR_EACH_DEVICE (&pool->server->devices, each)
        LL_FOREACH (each->groups, group)
            if ((!device || each == device) && (!user || group->user == user))
                end_group(group, reason);
}

void workers_stop(struct worker_pool *pool, const struct error *reason)
{
    for (struct worker *worker = pool->workers; worker; worker = worker->later) {
        wait_list_close(&worker->waiting, reason);
        send_disconnect(worker, 0, reason);
        if (worker->meter.isolated || registry_is_empty(&worker->group->registry))
            worker_end(worker);
        else
            worker_limit_stop(worker);
    }
}

static bool has_client(const struct worker *worker, pid_t pid)
{
    for (size_t i = 0; i < worker->state->n_client_pids; i++)
        if (worker->state->client_pids[i] == (uint32_t)pid)
            return true;
    return false;
}

bool workers_end_client(struct worker_pool *pool, const struct user *user, pid_t pid,
                        const struct error *reason)
{
    bool found = false;

    for (struct worker *worker = pool->workers; worker; worker = worker->later) {
        if (pid > 0 && (!user || worker->group->user == user) && has_client(worker, pid)) {
            send_disconnect(worker, pid, reason);
            found = true;
        }
    }
    return found;
}
