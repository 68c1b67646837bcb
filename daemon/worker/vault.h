/* The list of named buffers that a worker leaves to the next. See proto/account.h. */
#ifndef WORKER_VAULT_H
#define WORKER_VAULT_H

#include "common/error.h"
#include "proto/account.h"
#include "proto/wire.h"

struct vault_entry {
    _Atomic uint64_t serial; /* Tells apart the memories that this slot has had. */
    _Atomic uint32_t state;
    _Atomic uint32_t contents; /* The engine's. */
    gputask_layout layout;
    char name[WIRE_MAX_NAME + 1];
    uint64_t origin; /* The clients' digest of the data that it was made from. */
};

enum { ENTRY_FREE, ENTRY_UNPUBLISHED, ENTRY_PUBLISHED };

/* An unpublished entry whose contents are zero, or NULL if the vault is full. */
struct vault_entry *vault_add(struct vault_entry *vault, const char *name,
                              const gputask_layout *layout);
/* Whether an earlier worker published it, and no wild kernel has made nonsense of it since. */
bool vault_entry_is_sound(const struct vault_entry *entry);

#endif
