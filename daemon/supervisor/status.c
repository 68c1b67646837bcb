#include "daemon/supervisor/status.h"

#include <unistd.h>
#include <utlist.h>

#include "common/util.h"

enum { STATUS_TIMEOUT_MS = 1000 };

struct view {
    const struct server *server;
    const struct status *status;
    const struct connection *viewer;
};

/* Everyone sees how much others use, but not the names of their things. */
static json_t *private_text(const struct view *view, uid_t owner, const char *text)
{
    bool may_see = view->viewer->is_admin || view->viewer->user->uid == owner;
    return may_see ? text_value(text) : json_null();
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
    set(object, key, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

static void set_seconds(json_t *object, const char *key, uint64_t ns)
{
    set(object, key, json_real((double)ns / 1e9));
}

static void set_owner(json_t *object, const struct user *user)
{
    set_number(object, "uid", user->uid);
    set(object, "user", text_value(user->name));
}

static json_t *add_row(json_t *rows)
{
    json_t *row = must(json_object());

    json_array_append_new(rows, row);
    return row;
}

static uint64_t worker_live_bytes(const struct worker *worker)
{
    uint64_t bytes = MIN(worker->state->memory_used, worker->group->device->info->memory_total);
    return worker->phase == WORKER_ENDING ? 0 : bytes;
}

static uint64_t live_bytes(const struct worker_group *group)
{
    const struct worker *worker;
    uint64_t bytes = group->accounts->orphan_bytes;

    DL_FOREACH (group->workers, worker)
        bytes += worker_live_bytes(worker);
    return bytes;
}

static void describe_device(const struct view *view, const struct device *device, json_t *row)
{
    const Control__Usage *usage = device->accounts->usage;
    const struct reservation *reservation;
    const struct worker_group *group;
    uint64_t used = 0, reserved = 0;

    LL_FOREACH (device->groups, group) {
        used += live_bytes(group);
        DL_FOREACH (group->accounts->reservations, reservation)
            reserved += reservation->bytes;
    }
    set(row, "name", text_value(device->name));
    set(row, "uuid", text_value(device->info->uuid));
    set(row, "model", text_value(device->info->model));
    set_number(row, "memory_total", device->info->memory_total);
    set_number(row, "memory_used", used);
    set_number(row, "memory_limit", ledger_limit(view->server, device));
    set_number(row, "memory_free", ledger_free(view->server, device));
    set_number(row, "memory_reserved", reserved);
    set_number(row, "memory_outside", device->accounts->outside);
    set_number(row, "memory_context", ledger_context(view->server, device));
    set(row, "utilization",
        usage && usage->utilization >= 0 ? json_integer(usage->utilization) : json_null());
    set(row, "drained", json_boolean(device->drained));
    set(row, "has_your_buffers",
        json_boolean(group_has_buffers(group_find(device, view->viewer->user))));
    set(row, "exclusive_process", json_boolean(device->info->one_process));
    set(row, "error", *device->info->unusable ? text_value(device->info->unusable) : json_null());
}

static void describe_worker(const struct view *view, const struct worker *worker, json_t *row)
{
    const struct user *user = worker->group->user;
    const Control__State *state = worker->state;
    json_t *acquired = json_array();

    for (size_t i = 0; worker->status && i < worker->status->n_acquisitions; i++) {
        json_t *item = add_row(acquired);
        set_number(item, "pid", worker->status->acquisitions[i]->client);
        set(item, "buffer", private_text(view, user->uid, worker->status->acquisitions[i]->buffer));
    }
    set(row, "pid", json_integer(child_pid(worker->meter.child)));
    set_owner(row, user);
    set(row, "device", text_value(worker->group->device->name));
    set_number(row, "clients", state->clients);
    set_number(row, "memory_used", worker_live_bytes(worker));
    set_number(row, "memory_charged", ledger_worker_used(&worker->meter));
    set_number(row, "named_buffers", state->named_buffers);
    set(row, "isolated", json_boolean(worker->meter.isolated));
    set(row, "busy", json_boolean(state->busy));
    set(row, "responding", json_boolean(worker_status_serial(worker) >= view->viewer->awaited));
    set(row, "holds", acquired);
}

static void add_clients(const struct worker *worker, json_t *rows)
{
    for (size_t i = 0; i < worker->state->n_client_pids; i++) {
        json_t *row = add_row(rows);

        set_number(row, "pid", worker->state->client_pids[i]);
        set_owner(row, worker->group->user);
        set(row, "device", text_value(worker->group->device->name));
        set(row, "worker", json_integer(child_pid(worker->meter.child)));
        set_number(row, "tasks", worker->state->client_tasks[i]);
    }
}

static json_t *describe_limits(const struct server *server, const struct user *user)
{
    const struct limits *limits = &user->limits;
    json_t *object = json_object(), *memory = json_object();

    FOR_EACH_DEVICE (&server->devices, device)
        set_number(memory, device->name, ledger_most(server, user, device, MEMORY_DEVICE));
    set(object, "memory", memory);
    set_number(object, "host_memory", ledger_most(server, user, NULL, MEMORY_HOST));
    set(object, "clients",
        limits->clients == UINT64_MAX ? json_null() : json_integer((json_int_t)limits->clients));
    set(object, "time",
        limits->time_ms == UINT64_MAX ? json_null() : json_real((double)limits->time_ms / 1e3));
    return object;
}

/* Skips a user who has never had a worker, a job or saved buffers. */
static void add_user(const struct server *server, const struct user *user, json_t *rows)
{
    uint64_t clients = 0, used = 0, charged = 0, named = 0;
    json_t *devices = json_array();
    bool is_throttled = false;

    FOR_EACH_DEVICE (&server->devices, device) {
        const struct worker_group *group = group_find(device, user);
        if (!group)
            continue;

        uint64_t charged_here = ledger_used(server, user, device, MEMORY_DEVICE);
        json_t *row = add_row(devices);
        set(row, "name", text_value(device->name));
        set_number(row, "memory_used", live_bytes(group));
        set_number(row, "memory_charged", charged_here);
        set_seconds(row, "device_seconds", group->accounts->share.device_ns);
        clients += group_clients(group);
        used += live_bytes(group);
        charged += charged_here;
        named += group->registry.buffers;
        is_throttled |= group->accounts->share.is_throttled;
    }
    if (json_array_size(devices) > 0) {
        json_t *row = add_row(rows);
        set_owner(row, user);
        set_number(row, "clients", clients);
        set_number(row, "memory_used", used);
        set_number(row, "memory_charged", charged);
        set_number(row, "host_memory_charged", ledger_used(server, user, NULL, MEMORY_HOST));
        set_number(row, "named_buffers", named);
        set_seconds(row, "device_seconds", user->device_ns);
        set(row, "held", json_boolean(is_throttled));
        set(row, "weight", json_real(user->limits.weight));
        set(row, "limits", describe_limits(server, user));
        json_object_set(row, "devices", devices);
    }
    json_decref(devices);
}

static void add_processes(const struct view *view, const struct device *device, json_t *rows)
{
    for (size_t i = 0; device->accounts->usage && i < device->accounts->usage->n_processes; i++) {
        const Control__Process *process = device->accounts->usage->processes[i];
        const struct reservation *reservation = reservation_of_process(device, process);
        const struct user *owner = users_find(&view->server->users, process->uid);
        bool is_known = process->n_lineage > 0;

        if (meter_of_process(device, process))
            continue;
        json_t *row = add_row(rows);
        set_number(row, "pid", process->pid);
        set(row, "uid", is_known ? json_integer(process->uid) : json_null());
        set(row, "user", is_known ? text_value(owner->name) : json_null());
        set(row, "device", text_value(device->name));
        set_number(row, "memory_used", process->bytes);
        set(row, "command",
            is_known ? private_text(view, process->uid, process->command) : json_null());
        set(row, "reservation", reservation ? json_integer(reservation->pid) : json_null());
    }
}

static json_t *add_list(json_t *object, const char *key)
{
    json_t *rows = must(json_array());

    set(object, key, rows);
    return rows;
}

static json_t *describe(const struct view *view)
{
    const struct server *server = view->server;
    const struct worker_pool *pool = view->status->pool;
    const char *nvml_error = pool->nvml->failure.text;
    json_t *status = must(json_pack(
        "{s:s, s:i, s:I, s:b, s:b, s:o}", "version", GPUTASK_VERSION, "pid", getpid(), "uid",
        (json_int_t)geteuid(), "admin", view->viewer->is_admin, "stopping", server->stopping,
        "nvml_error", *nvml_error ? text_value(nvml_error) : json_null()));
    const Control__Devices *found = server->devices.found;
    set(status, "gpu_error", found->has_broken_gpu ? text_value(found->why_no_gpu) : json_null());
    set(status, "host_only", json_boolean(server->devices.host_only));

    json_t *devices = add_list(status, "devices"), *workers = add_list(status, "workers");
    json_t *users = add_list(status, "users"), *clients = add_list(status, "clients");
    json_t *processes = add_list(status, "processes");

    FOR_EACH_DEVICE (&server->devices, device) {
        describe_device(view, device, add_row(devices));
        add_processes(view, device, processes);
    }
    for (const struct worker *worker = pool->workers; worker; worker = worker->later) {
        if (worker->phase != WORKER_ENDING) {
            describe_worker(view, worker, add_row(workers));
            add_clients(worker, clients);
        }
    }
    for (const struct user *user = server->users.first; user; user = user->hh.next)
        add_user(server, user, users);
    set(status, "limits", describe_limits(server, view->viewer->user));
    queue_describe(view->status->queue, view->viewer, status);
    return status;
}

static void answer(struct connection *connection)
{
    const struct status *status = CONTAINER_OF(connection->wait_list, struct status, requests);
    json_t *description = describe(&(struct view){status->pool->server, status, connection});
    Wire__Text text = WIRE__TEXT__INIT;

    text.text = must(json_dumps(description, JSON_COMPACT));
    connection_reply(connection, WIRE__REPLY__REPLY_STATUS, &text.base);
    free(text.text);
    json_decref(description);
}

/* A worker that has let one request time out does not delay the next. */
static bool worth_waiting(const struct worker_pool *pool, uint64_t status_serial)
{
    if (!nvml_is_fresh(pool->nvml))
        return true;
    for (const struct worker *worker = pool->workers; worker; worker = worker->later)
        if (worker->phase == WORKER_SERVING && worker_status_serial(worker) < status_serial &&
            uv_now(&pool->server->loop) < worker->status_asked_at_ms + STATUS_TIMEOUT_MS)
            return true;
    return false;
}

void status_init(struct status *status, struct worker_pool *pool, struct queue *queue)
{
    *status = (struct status){pool, queue,
                              .requests = {.timeout_ms = STATUS_TIMEOUT_MS, .timed_out = answer}};
}

void status_request(struct status *status, struct connection *connection)
{
    connection->awaited = workers_query_status(status->pool);
    connection_wait(connection, &status->requests);
}

/* Answers one request in each turn of the loop, so that many of them delay nobody else. Closing its
 * connection causes the next turn. */
void status_review(struct status *status)
{
    struct connection *first = status->requests.first;

    if (first && !worth_waiting(status->pool, first->awaited))
        answer(first);
}
