/* A worker's named buffers: in its memory, in the vault for its successor, and in the file for the
 * next daemon. named.c serves the requests on them. */
#ifndef WORKER_NAMED_TABLE_H
#define WORKER_NAMED_TABLE_H

#include "common/hash.h"
#include "daemon/worker/saved/load.h"
#include "daemon/worker/state.h"
#include "daemon/worker/vault.h"

struct named {
    struct worker *worker;
    struct vault_entry *entry;
    struct buffer *buffer;
    /* Until it is published, it has one of these two. */
    struct connection *maker;
    struct load *load;
    UT_hash_handle hh;
    char name[];
};

/* Among those in memory, or NULL. */
struct named *named_find(const struct worker *worker, const char *name);
/* How many the vault has room for. */
uint32_t named_slots(const struct worker *worker);

/* These two give an unpublished buffer, for which the vault must have room. */
struct named *named_make(struct worker *worker, const char *name, const gputask_layout *layout,
                         uint32_t id);
struct named *named_load(struct worker *worker, const struct saved_record *record);

void named_publish(struct named *named);
/* Takes it out of memory and the vault, and leaves the file as it is. */
void named_forget(struct named *named);

/* Takes over the answer's file, if it has one. */
bool named_attach(struct worker *worker, const struct worker_saved *answer, struct error *error);

#endif
