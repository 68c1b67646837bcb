/* What the files of this folder share. */
#ifndef ENGINE_MEMORY_INTERNAL_H
#define ENGINE_MEMORY_INTERNAL_H

#include "daemon/engine/memory/memory.h"

/* ---- pool.c ---- */

/* NULL if it needs another slab. `size` is not 0. */
struct block *pool_take(struct pool *pool, uint64_t size);
void pool_give(struct pool *pool, struct block *block);
/* The slab that a block of `size` calls for, still without an address. */
struct slab pool_design(const struct pool *pool, uint64_t size);
void pool_add(struct pool *pool, const struct slab *slab);
/* Takes out a slab that has no block in use, if there is one. */
bool pool_remove(struct pool *pool, struct slab *slab);
/* The same among the quarantined slabs alone. */
bool pool_remove_quarantined(struct pool *pool, struct slab *slab);

/* ---- budget.c ---- */

/* Gathers `bytes` from what is spare, without asking for more. */
bool budget_draw(struct budget *budget, uint64_t bytes);

/* ---- host.c ---- */

void host_init(struct host_memory *host, uint64_t limit);
void host_free(struct host_memory *host);

/* ---- shared.c ---- */

/* Sets the storage's `device_block`, or fails. */
bool shared_map(struct storage *storage, struct error *error);
void shared_unmap(struct storage *storage);
void shared_free(struct shared_allocation *shared);

#endif
