/* Answers questions about one user's workers and named buffers on one device. */
#include <sys/stat.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"

struct worker_group *group_find(const struct device *device, const struct user *user)
{
    struct worker_group *group;

    LL_SEARCH_SCALAR(device->groups, group, user, user);
    return group;
}

struct worker_group *group_get(struct worker_pool *pool, struct device *device, struct user *user)
{
    struct worker_group *group = group_find(device, user);

    if (!group) {
        group = must(malloc(sizeof *group));
        *group = (struct worker_group){.pool = pool,
                                       .user = user,
                                       .device = device,
                                       .accounts = device_user_get(device, user)};
        LL_APPEND(device->groups, group);
    }
    return group;
}

struct worker *group_shared_worker(const struct worker_group *group)
{
    struct worker *worker;

    DL_FOREACH (group ? group->workers : NULL, worker)
        if (!worker->meter.isolated && worker->phase != WORKER_ENDING)
            break;
    return worker;
}

struct worker *group_command_worker(const struct worker_group *group,
                                    const struct reservation *command)
{
    struct worker *worker;

    DL_FOREACH (group ? group->workers : NULL, worker)
        if (worker->is_for_command && worker->meter.reservation == command &&
            worker->phase != WORKER_ENDING)
            break;
    return worker;
}

uint64_t group_clients(const struct worker_group *group)
{
    const struct worker *worker;
    uint64_t count = 0;

    DL_FOREACH (group ? group->workers : NULL, worker)
        count += worker_clients(worker);
    return count;
}

bool group_has_live_buffers(const struct worker_group *group)
{
    return group && !registry_is_empty(&group->registry);
}

bool group_has_saved_buffers(const struct worker_group *group)
{
    const struct saved *saved = &group->saved;
    struct stat status;

    return saved->fd > 0 ? fstat(saved->fd, &status) == 0 && status.st_size > 0 : saved->exists;
}

bool group_has_buffers(const struct worker_group *group)
{
    return group && (group_has_live_buffers(group) || group_has_saved_buffers(group));
}

uint64_t group_unreserved_bytes(const struct worker_group *group)
{
    const struct worker *worker = group_shared_worker(group);
    uint64_t used = worker && !worker_is_idle(worker) ? ledger_worker_used(&worker->meter) : 0;

    return group ? ledger_unreserved(group->accounts, used + group->accounts->orphan_bytes) : 0;
}

enum affinity group_affinity(const struct worker_group *group)
{
    const struct worker *worker = group_shared_worker(group);

    if (group_has_buffers(group))
        return AFFINITY_BUFFERS;
    return worker && worker_clients(worker) > 0 ? AFFINITY_CLIENTS : AFFINITY_NONE;
}

struct device *workers_home(const struct server *server, const struct user *user, const char *name)
{
    const struct worker_group *home = NULL;

    FOR_EACH_DEVICE (&server->devices, device) {
        const struct worker_group *group = group_find(device, user);

        if (device_matches(device, name) && group_affinity(group) > group_affinity(home))
            home = group;
    }
    return home ? home->device : NULL;
}

uint32_t group_max_buffers(const struct worker_group *group)
{
    size_t for_user = registry_file_limit(group->user), for_all = registry_file_limit(NULL);
    const struct worker_group *other;

    FOR_EACH_DEVICE (&group->pool->server->devices, device) {
        LL_FOREACH (device->groups, other) {
            size_t count = other == group
                               ? 0
                               : MAX(other->registry.buffers, other->registry.allocations.count);

            /* A worker reports this count, so trust it only up to its user's limit. */
            count = MIN(count, registry_file_limit(other->user));
            for_all -= MIN(for_all, count);
            if (other->user == group->user)
                for_user -= MIN(for_user, count);
        }
    }
    return (uint32_t)MIN(MIN(for_user, for_all), NAMED_REGISTRY_SLOTS);
}
