/* Cuts blocks from slabs, and merges free neighbours again. It never touches the memory itself.
 *
 * Small blocks share slabs, and the free ones are listed by the highest bit of their size. A large
 * block gets an undivided slab, which is reused only for a block of nearly the same size. */
#include <utlist.h>

#include "daemon/engine/memory/internal.h"

static unsigned highest_bit(uint64_t size)
{
    return 63 - (unsigned)__builtin_clzll(size);
}

static bool is_large(const struct pool *pool, uint64_t size)
{
    return size > pool->slab_size / 8;
}

static struct block **list_of(struct pool *pool, const struct block *block)
{
    if (block->slab->quarantined)
        return &pool->quarantined;
    return block->slab->undivided ? &pool->undivided : &pool->by_size[highest_bit(block->size)];
}

static void list(struct pool *pool, struct block *block)
{
    struct block **head = list_of(pool, block);
    DL_PREPEND(*head, block);
    block->free = true;
}

static void unlist(struct pool *pool, struct block *block)
{
    struct block **head = list_of(pool, block);
    DL_DELETE(*head, block);
    block->free = false;
}

static struct block *find(struct pool *pool, uint64_t size)
{
    if (is_large(pool, size)) {
        uint64_t most = roundup(size + size / 8, pool->granularity);
        struct block *block = pool->undivided;
        while (block && (block->size < size || block->size > most))
            block = block->next;
        return block;
    }
    /* Only the first of these lists can have blocks that are too small. */
    for (unsigned bit = highest_bit(size); bit < COUNT_OF(pool->by_size); bit++)
        if (pool->by_size[bit] && pool->by_size[bit]->size >= size)
            return pool->by_size[bit];
    return NULL;
}

struct block *pool_take(struct pool *pool, uint64_t size)
{
    size = pool_round(size);
    struct block *block = find(pool, size);
    if (!block)
        return NULL;
    unlist(pool, block);
    if (block->size > size && !block->slab->undivided) {
        struct block *rest = must(malloc(sizeof *rest));
        *rest = (struct block){.address = block->address + size,
                               .size = block->size - size,
                               .slab = block->slab,
                               .lower = block,
                               .higher = block->higher};
        if (rest->higher)
            rest->higher->lower = rest;
        block->higher = rest;
        block->size = size;
        list(pool, rest);
    }
    return block;
}

static void merge(struct block *lower, struct block *higher)
{
    lower->size += higher->size;
    lower->higher = higher->higher;
    if (lower->higher)
        lower->higher->lower = lower;
    free(higher);
}

void pool_give(struct pool *pool, struct block *block)
{
    struct block *lower = block->lower, *higher = block->higher;
    if (higher && higher->free) {
        unlist(pool, higher);
        merge(block, higher);
    }
    if (lower && lower->free) {
        unlist(pool, lower);
        merge(lower, block);
        block = lower;
    }
    list(pool, block);
}

struct slab pool_design(const struct pool *pool, uint64_t size)
{
    size = pool_round(size);
    bool large = is_large(pool, size);
    return (struct slab){.size = roundup(large ? size : pool->slab_size, pool->granularity),
                         .undivided = large};
}

void pool_add(struct pool *pool, const struct slab *slab)
{
    struct block *block = must(calloc(1, sizeof *block));
    block->slab = must(malloc(sizeof *slab));
    *block->slab = *slab;
    block->address = slab->address;
    block->size = slab->size;
    pool->reserved += slab->size;
    list(pool, block);
}

/* Takes out the first slab that one block of this list covers. */
static bool remove_from(struct pool *pool, struct block *block, struct slab *slab)
{
    while (block && (block->lower || block->higher))
        block = block->next;
    if (!block)
        return false;
    unlist(pool, block);
    *slab = *block->slab;
    pool->reserved -= slab->size;
    free(block->slab);
    free(block);
    return true;
}

bool pool_remove(struct pool *pool, struct slab *slab)
{
    /* The one that came free first. Else slabs of sizes that are no longer wanted would stay, while
     * each new temporary was mapped and unmapped. */
    struct block *oldest = pool->undivided ? pool->undivided->prev : NULL;
    if (pool_remove_quarantined(pool, slab) || remove_from(pool, oldest, slab))
        return true;
    for (unsigned bit = highest_bit(pool->granularity); bit < COUNT_OF(pool->by_size); bit++)
        if (remove_from(pool, pool->by_size[bit], slab))
            return true;
    return false;
}

void pool_quarantine(struct pool *pool, struct block *block)
{
    if (!block || block->slab->quarantined)
        return;
    struct slab *slab = block->slab;
    while (block->lower)
        block = block->lower;
    for (; block; block = block->higher) {
        if (block->free) {
            struct block **head = list_of(pool, block);
            DL_DELETE(*head, block);
            DL_PREPEND(pool->quarantined, block);
        }
    }
    slab->quarantined = true;
}

bool pool_remove_quarantined(struct pool *pool, struct slab *slab)
{
    return remove_from(pool, pool->quarantined, slab);
}
