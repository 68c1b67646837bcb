/* The list of named buffers, in shared memory that the supervisor keeps. It lets the next worker
 * restore them if this one dies. See proto/account.h. */
#ifndef WORKER_NAMED_REGISTRY_H
#define WORKER_NAMED_REGISTRY_H

#include "common/error.h"
#include "proto/account.h"
#include "proto/wire.h"

struct registry_entry {
    _Atomic uint64_t serial; /* Counts the allocations that this slot has had. */
    _Atomic uint32_t state;
    _Atomic uint32_t contents; /* The engine keeps this up to date. */
    gputask_layout layout;
    char name[WIRE_MAX_NAME + 1];
    uint64_t origin; /* The clients' digest of the data that it was made from. */
};

enum { ENTRY_FREE, ENTRY_UNPUBLISHED, ENTRY_PUBLISHED };

/* An unpublished entry whose contents are zero, or NULL if the registry is full. */
struct registry_entry *registry_add(struct registry_entry *registry, const char *name,
                                    const gputask_layout *layout);
/* Whether an earlier worker published it, and no stray write by a kernel has corrupted it. */
bool registry_entry_is_valid(const struct registry_entry *entry);

#endif
