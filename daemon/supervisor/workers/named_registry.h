/* Keeps a tenant's named buffers alive from one worker to the next: see proto/account.h. */
#ifndef SUPERVISOR_WORKERS_NAMED_REGISTRY_H
#define SUPERVISOR_WORKERS_NAMED_REGISTRY_H

#include <uv.h>

#include "daemon/supervisor/base/users.h"
#include "proto/control.pb-c.h"

struct kept {
    uint32_t slot;
    uint64_t serial, bytes;
    int fd;
};

/* All zeros is an empty one. */
struct vault {
    int fd; /* Of the list that the workers keep, or 0. */
    VECTOR(struct kept) kept;
    uint32_t named;    /* How many buffers the latest worker had. Some need no descriptor. */
    uint64_t charged;  /* Device bytes, while no worker answers for them. */
    unsigned failures; /* Workers in a row that died taking it over. */
    bool is_last_try;  /* The daemon is stopping, and has started a worker to save it. */
};

/* How many descriptors the user's vaults may hold, or with NULL everyone's. The rest are left for
 * clients, jobs and the workers' other memory. */
size_t vault_most_for(const struct user *user);

/* The list's descriptor, which is made if need be, or -1. */
int vault_open(struct vault *vault);
/* Takes `fd`, or with -1 empties the slot. False if a worker could not have meant that. */
bool vault_keep(struct vault *vault, uv_loop_t *loop, struct user *user,
                const Control__NamedAllocation *kept, int fd);
uint64_t vault_bytes(const struct vault *vault);
void vault_clear(struct vault *vault, uv_loop_t *loop, struct user *user);

static inline bool vault_is_empty(const struct vault *vault)
{
    return vault->named == 0 && vault->kept.count == 0;
}

#endif
