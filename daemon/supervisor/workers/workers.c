#include "daemon/supervisor/workers/workers.h"

#include <utlist.h>

#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/grants.h"

/* A hold cannot take back what is in flight, so workers keep that short where users may meet. */
static void mark_contention(const struct device *device)
{
    const struct tenant *tenant;
    struct worker *worker;
    size_t present = 0;

    LL_FOREACH (device->tenants, tenant)
        present += tenant->workers != NULL;
    LL_FOREACH (device->tenants, tenant)
        DL_FOREACH (tenant->workers, worker)
            if (worker->account->contended != (present > 1))
                worker->account->contended = present > 1;
}

/* When the daemon stops, named buffers that have no worker get one, which saves them and exits. */
static void start_saver(struct supervisor *supervisor, struct tenant *tenant)
{
    struct named_registry *registry = &tenant->registry;
    struct error error = {.text = "their worker has died"};
    const struct worker *worker;

    DL_SEARCH_SCALAR(tenant->workers, worker, isolated, false);
    if (worker)
        return;
    if (!registry_is_empty(registry)) {
        registry->is_last_try =
            !registry->is_last_try && worker_start(supervisor, tenant, false, &error);
        if (registry->is_last_try)
            return;
        log_at(LOG_WARNING, "cannot save the named buffers of uid %u on %s: %s", tenant->user->uid,
               tenant->device->name, error.text);
    }
    registry_clear(registry, &supervisor->loop, tenant->user);
    saved_close(supervisor, tenant);
}

void workers_review(struct supervisor *supervisor)
{
    FOR_EACH_DEVICE (&supervisor->devices, device) {
        for (struct tenant *each = device->tenants; each && supervisor->stopping; each = each->next)
            start_saver(supervisor, each);
        mark_contention(device);
    }
    /* An answer to one may reclaim from any other, so all are answered before orders are sent. */
    for (struct worker *worker = supervisor->workers; worker; worker = worker->later)
        if (worker->phase == WORKER_SERVING)
            grants_review(worker);
    for (struct worker *worker = supervisor->workers; worker; worker = worker->later)
        worker_review(worker);
}

uint64_t workers_query_status(struct supervisor *supervisor)
{
    return ++supervisor->status_serial;
}

bool workers_use_device(const struct device *device, const struct user *except)
{
    const struct tenant *tenant;

    LL_FOREACH (device->tenants, tenant)
        if (tenant->user != except && (tenant->workers || !registry_is_empty(&tenant->registry)))
            return true;
    return false;
}

static void disconnect(struct worker *worker, pid_t pid, const struct error *reason)
{
    Control__Disconnect order = CONTROL__DISCONNECT__INIT;

    order.pid = (uint32_t)pid;
    order.status = reason->status;
    order.message = (char *)reason->text;
    worker_order(worker, CONTROL__ORDER__ORDER_DISCONNECT, &order.base);
}

static void end_group(struct supervisor *supervisor, struct tenant *tenant,
                      const struct error *reason)
{
    struct worker *worker;

    registry_clear(&tenant->registry, &supervisor->loop, tenant->user);
    saved_drop(supervisor, tenant);
    DL_FOREACH (tenant->workers, worker) {
        wait_list_close(&worker->waiting, reason);
        disconnect(worker, 0, reason);
        worker->drops_registry = true;
        worker_end(worker);
    }
}

void workers_end(struct supervisor *supervisor, const struct user *user,
                 const struct device *device, const struct error *reason)
{
    struct tenant *tenant;

    FOR_EACH_DEVICE (&supervisor->devices, each)
        LL_FOREACH (each->tenants, tenant)
            if ((!device || each == device) && (!user || tenant->user == user))
                end_group(supervisor, tenant, reason);
}

void workers_stop(struct supervisor *supervisor, const struct error *reason)
{
    for (struct worker *worker = supervisor->workers; worker; worker = worker->later) {
        wait_list_close(&worker->waiting, reason);
        disconnect(worker, 0, reason);
        if (worker->isolated || registry_is_empty(&worker->tenant->registry))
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

bool workers_end_client(struct supervisor *supervisor, const struct user *user, pid_t pid,
                        const struct error *reason)
{
    bool found = false;

    for (struct worker *worker = supervisor->workers; worker; worker = worker->later) {
        if (pid > 0 && (!user || worker->tenant->user == user) && has_client(worker, pid)) {
            disconnect(worker, pid, reason);
            found = true;
        }
    }
    return found;
}
