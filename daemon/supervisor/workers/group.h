/* One user on one device. It lasts as long as the daemon. */
#ifndef SUPERVISOR_WORKERS_GROUP_H
#define SUPERVISOR_WORKERS_GROUP_H

#include "daemon/supervisor/accounting/fair_share.h"
#include "daemon/supervisor/base/devices.h"
#include "daemon/supervisor/workers/named_registry.h"
#include "daemon/supervisor/workers/saved.h"

struct tenant {
    struct user *user;
    struct device *device;
    struct tenant *next;    /* On the device. */
    struct worker *workers; /* Oldest first, until they have exited. */
    struct reservation *reservations;
    struct named_registry registry;
    struct saved saved;
    struct share share;
};

/* NULL if the user has never been there. */
struct tenant *tenant_find(const struct device *device, const struct user *user);
struct tenant *tenant_get(struct device *device, struct user *user);
/* Its worker that is not isolated and not ending, or NULL. */
struct worker *tenant_shared_worker(const struct tenant *tenant);
/* With those on their way to a worker. */
uint64_t tenant_clients(const struct tenant *tenant);
/* Whether it has named buffers, in memory or on disk. */
bool tenant_has_buffers(const struct tenant *tenant);
/* How many it may have in memory, beside those of all other tenants. Each takes a descriptor. */
uint32_t group_max_buffers(const struct tenant *tenant, const struct devices *devices);
void tenants_free(struct device *device);

#endif
