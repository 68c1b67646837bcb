#include "daemon/supervisor/workers/named_registry.h"

#include <unistd.h>

#include "common/sealed.h"
#include "common/util.h"
#include "daemon/supervisor/base/descriptors.h"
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
        registry->fd = sealed_create("gputask-vault", MIN(NAMED_REGISTRY_BYTES, file_size_limit()));
    return registry->fd;
}

static void drop(struct named_registry *registry, uv_loop_t *loop, struct user *user, size_t index)
{
    close_in_background(loop, registry->allocations.items[index].fd);
    registry->allocations.items[index] = registry->allocations.items[--registry->allocations.count];
    user->registry_files--;
}

bool registry_set(struct named_registry *registry, uv_loop_t *loop, struct user *user,
                  const Control__NamedAllocation *allocation, int fd)
{
    for (size_t i = 0; i < registry->allocations.count; i++)
        if (registry->allocations.items[i].slot == allocation->slot)
            drop(registry, loop, user, i);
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
    close_in_background(loop, fd);
    return valid;
}

uint64_t registry_bytes(const struct named_registry *registry)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < registry->allocations.count; i++)
        bytes += registry->allocations.items[i].bytes;
    return bytes;
}

void registry_clear(struct named_registry *registry, uv_loop_t *loop, struct user *user)
{
    while (registry->allocations.count > 0)
        drop(registry, loop, user, 0);
    free(registry->allocations.items);
    if (registry->fd > 0)
        close(registry->fd);
    *registry = (struct named_registry){0};
}
