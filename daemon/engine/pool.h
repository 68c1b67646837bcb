/* Cuts blocks from large pieces of memory. It never touches the memory, or asks for more. */
#ifndef ENGINE_POOL_H
#define ENGINE_POOL_H

#include "daemon/engine/engine.h"

enum { POOL_ALIGNMENT = 256 };

struct piece {
    device_address address;
    uint64_t size;
    bool undivided; /* Made for one large block, so that it comes free with that block. */
    bool condemned; /* No more blocks are cut from it. */
    struct area area;
};

struct block {
    device_address address;
    uint64_t size;
    struct piece *piece;
    struct block *lower, *higher; /* Its neighbours in the piece. */
    struct block *prev, *next;    /* In its list, while it is free. */
    bool free;
};

/* All zeros but for the first two fields is an empty pool. */
struct pool {
    uint64_t piece_size;
    uint64_t granularity;
    uint64_t reserved;
    struct block *by_size[64]; /* By the highest bit. */
    struct block *undivided, *condemned;
};

static inline uint64_t pool_round(uint64_t size)
{
    return (size + POOL_ALIGNMENT - 1) & ~(uint64_t)(POOL_ALIGNMENT - 1);
}

/* NULL if it needs another piece. `size` is not 0. */
struct block *pool_take(struct pool *pool, uint64_t size);
void pool_give(struct pool *pool, struct block *block);

/* The piece that a block of `size` calls for, still without an address. */
struct piece pool_design(const struct pool *pool, uint64_t size);
void pool_add(struct pool *pool, const struct piece *piece);
/* Takes out a piece that has no block in use, if there is one. */
bool pool_remove(struct pool *pool, struct piece *piece);

/* Keeps the piece of a block in use from serving any other. */
void pool_condemn(struct pool *pool, struct block *block);
/* As pool_remove(), among those pieces alone. */
bool pool_remove_condemned(struct pool *pool, struct piece *piece);

#endif
