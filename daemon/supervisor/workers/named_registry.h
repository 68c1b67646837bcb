/* Keeps a tenant's named buffers alive from one worker to the next: see proto/account.h. */
#ifndef SUPERVISOR_WORKERS_NAMED_REGISTRY_H
#define SUPERVISOR_WORKERS_NAMED_REGISTRY_H

#include <uv.h>

#include "daemon/supervisor/base/users.h"
#include "proto/control.pb-c.h"

struct named_allocation {
    uint32_t slot;
    uint64_t serial, bytes;
    int fd;
};

/* All zeros is an empty one. */
struct named_registry {
    int fd; /* Of the list that the workers keep, or 0. */
    VECTOR(struct named_allocation) allocations;
    uint32_t buffers;  /* How many buffers the latest worker had. Some need no descriptor. */
    uint64_t charged;  /* Device bytes, while no worker answers for them. */
    unsigned failures; /* Workers in a row that died taking it over. */
    bool is_last_try;  /* The daemon is stopping, and has started a worker to save it. */
};

/* How many descriptors the user's vaults may hold, or with NULL everyone's. The rest are left for
 * clients, jobs and the workers' other memory. */
size_t registry_file_limit(const struct user *user);

/* The list's descriptor, which is made if need be, or -1. */
int registry_open(struct named_registry *registry);
/* Takes `fd`, or with -1 empties the slot. False if a worker could not have meant that. */
bool registry_set(struct named_registry *registry, uv_loop_t *loop, struct user *user,
                  const Control__NamedAllocation *allocation, int fd);
uint64_t registry_bytes(const struct named_registry *registry);
void registry_clear(struct named_registry *registry, uv_loop_t *loop, struct user *user);

static inline bool registry_is_empty(const struct named_registry *registry)
{
    return registry->buffers == 0 && registry->allocations.count == 0;
}

#endif
