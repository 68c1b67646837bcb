#include "daemon/supervisor/jobs/holders.h"

#include <inttypes.h>
#include <utlist.h>

#include "daemon/supervisor/workers/workers.h"

enum { MAX_HOLDERS = 64 };

/* `what` is cut to the size of an error's text. */
static void add(holder_list *list, const struct tenant *tenant, const struct error *what)
{
    char *text;

    if (list->count >= MAX_HOLDERS)
        return;
    if (asprintf(&text, "%s of %s on %s", what->text, tenant->user->name, tenant->device->name) < 0)
        out_of_memory();
    VECTOR_PUSH(list, text);
}

static void add_named_buffers(holder_list *list, const struct tenant *tenant)
{
    const struct worker *worker = tenant_shared_worker(tenant);
    size_t known = worker && worker->status ? worker->status->n_named : 0;
    struct error what;

    for (size_t i = 0; i < known; i++) {
        error_set(&what, GPUTASK_AGAIN, "the named buffer '%s'", worker->status->named[i]);
        add(list, tenant, &what);
    }
    if (known == 0 || tenant->registry.buffers > known) {
        error_set(&what, GPUTASK_AGAIN, "the %snamed buffers", known > 0 ? "other " : "");
        add(list, tenant, &what);
    }
}

static void add_tenant(holder_list *list, const struct tenant *tenant)
{
    const struct reservation *reservation;
    const struct worker *worker;
    size_t before = list->count;
    struct error what;

    DL_FOREACH (tenant->reservations, reservation) {
        error_set(&what, GPUTASK_AGAIN, "job %" PRIu64, reservation->job);
        add(list, tenant, &what);
    }
    if (!registry_is_empty(&tenant->registry))
        add_named_buffers(list, tenant);
    DL_FOREACH (tenant->workers, worker) {
        for (size_t i = 0; !worker->reservation && i < worker->state->n_client_pids; i++) {
            error_set(&what, GPUTASK_AGAIN, "client %" PRIu32, worker->state->client_pids[i]);
            add(list, tenant, &what);
        }
    }
    if (tenant->workers && list->count == before) {
        error_set(&what, GPUTASK_AGAIN, "worker %d", child_pid(tenant->workers->child));
        add(list, tenant, &what);
    }
}

bool holders_add(holder_list *list, const struct device *device)
{
    const struct tenant *tenant;
    bool has_jobs = false;

    LL_FOREACH (device->tenants, tenant) {
        add_tenant(list, tenant);
        has_jobs |= tenant->reservations != NULL;
    }
    return has_jobs || workers_use_device(device, NULL);
}
