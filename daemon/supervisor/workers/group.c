#include "daemon/supervisor/workers/group.h"

#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/workers/worker.h"

struct tenant *tenant_find(const struct device *device, const struct user *user)
{
    struct tenant *tenant;

    LL_SEARCH_SCALAR(device->tenants, tenant, user, user);
    return tenant;
}

struct tenant *tenant_get(struct device *device, struct user *user)
{
    struct tenant *tenant = tenant_find(device, user);

    if (!tenant) {
        tenant = must(malloc(sizeof *tenant));
        *tenant = (struct tenant){.user = user, .device = device};
        LL_APPEND(device->tenants, tenant);
    }
    return tenant;
}

struct worker *tenant_shared_worker(const struct tenant *tenant)
{
    struct worker *worker;

    DL_FOREACH (tenant->workers, worker)
        if (!worker->isolated && worker->phase != WORKER_ENDING)
            break;
    return worker;
}

uint64_t tenant_clients(const struct tenant *tenant)
{
    const struct worker *worker;
    uint64_t count = 0;

    DL_FOREACH (tenant->workers, worker)
        count += worker_clients(worker);
    return count;
}

bool tenant_has_buffers(const struct tenant *tenant)
{
    return !registry_is_empty(&tenant->registry) || saved_lists_buffers(&tenant->saved);
}

uint32_t group_max_buffers(const struct tenant *tenant, const struct devices *devices)
{
    size_t for_user = registry_file_limit(tenant->user), for_all = registry_file_limit(NULL);
    const struct tenant *other;

    FOR_EACH_DEVICE (devices, device) {
        LL_FOREACH (device->tenants, other) {
            size_t count = other == tenant
                               ? 0
                               : MAX(other->registry.buffers, other->registry.allocations.count);

            /* A worker's word counts for no more than its user may have. */
            count = MIN(count, registry_file_limit(other->user));
            for_all -= MIN(for_all, count);
            if (other->user == tenant->user)
                for_user -= MIN(for_user, count);
        }
    }
    return (uint32_t)MIN(MIN(for_user, for_all), NAMED_REGISTRY_SLOTS);
}

void tenants_free(struct device *device)
{
    while (device->tenants) {
        struct tenant *tenant = device->tenants;
        device->tenants = tenant->next;
        free(tenant);
    }
}
