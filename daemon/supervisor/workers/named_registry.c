/* Keeps the descriptors of named buffers open, so that their memory outlives a worker. Workers list
 * the buffers in shared memory that the supervisor never reads: see proto/account.h. */
#include <unistd.h>

#include "common/sealed.h"
#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"
#include "proto/account.h"
#include "proto/wire.h"

enum { LEAST_OTHER_FILES = 48 };

size_t registry_file_limit(const struct user *user)
{
    size_t files = (size_t)sysconf(_SC_OPEN_MAX);
    size_t all = files - MIN(files, MAX(files / 4, LEAST_OTHER_FILES));

    return !user || user->uid == geteuid() ? all : MIN(all, files / 4);
}

int registry_open(struct named_registry *registry)
{
    if (registry->fd <= 0)
        registry->fd =
            sealed_create("gputask-registry", MIN(NAMED_REGISTRY_BYTES, file_size_limit()));
    return registry->fd;
}

static void drop(struct worker_group *group, size_t index)
{
    struct named_registry *registry = &group->registry;

    close_in_background(&group->pool->server->loop, registry->allocations.items[index].fd);
    registry->allocations.items[index] = registry->allocations.items[--registry->allocations.count];
    group->user->registry_files--;
}

bool registry_set(struct worker_group *group, const Control__NamedAllocation *allocation, int fd)
{
    struct named_registry *registry = &group->registry;
    struct user *user = group->user;

    for (size_t i = 0; i < registry->allocations.count; i++)
        if (registry->allocations.items[i].slot == allocation->slot)
            drop(group, i);
    if (fd < 0)
        return true;

    bool valid = allocation->slot < NAMED_REGISTRY_SLOTS &&
                 allocation->bytes <= WIRE_MAX_BUFFER_BYTES && is_memory(fd);
    size_t most = registry_file_limit(user);
    if (valid && user->registry_files < most) {
        VECTOR_PUSH(
            &registry->allocations,
            (struct named_allocation){allocation->slot, allocation->serial, allocation->bytes, fd});
        user->registry_files++;
        return true;
    }
    if (valid)
        log_within(&user->log, LOG_WARNING,
                   "a named buffer of uid %u will not outlive its worker: past the limit of %zu",
                   user->uid, most);
    close_in_background(&group->pool->server->loop, fd);
    return valid;
}

uint64_t registry_bytes(const struct named_registry *registry)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < registry->allocations.count; i++)
        bytes += registry->allocations.items[i].bytes;
    return bytes;
}

bool registry_is_empty(const struct named_registry *registry)
{
    return registry->buffers == 0 && registry->allocations.count == 0;
}

void registry_clear(struct worker_group *group)
{
    struct named_registry *registry = &group->registry;

    while (registry->allocations.count > 0)
        drop(group, 0);
    free(registry->allocations.items);
    if (registry->fd > 0)
        close(registry->fd);
    *registry = (struct named_registry){0};
    group->accounts->orphan_bytes = 0;
}
