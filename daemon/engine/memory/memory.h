/* Where the contents of buffers are: on a device, on the host, or both. It knows no tasks.
 *
 * Freeing memory waits for running kernels, so both kinds are cut from large *slabs* that are kept
 * in pools. Every byte in use is drawn from a *budget*, which the supervisor fills. No call blocks:
 * one that cannot be served yet says MEMORY_WAIT, and `services->retry` is set when it may be. */
#ifndef ENGINE_MEMORY_H
#define ENGINE_MEMORY_H

#include "daemon/engine/exec/exec.h"

/* ---- Pools ---- */

enum { POOL_ALIGNMENT = 256 };

struct slab {
    device_address address;
    uint64_t size;
    bool undivided;   /* Made for one large block, so that it comes free with that block. */
    bool quarantined; /* No more blocks are cut from it. */
    struct area area;
};

struct block {
    device_address address;
    uint64_t size;
    uint64_t length; /* Of host memory in use: the bytes that were asked for. */
    struct slab *slab;
    struct block *lower, *higher; /* Its neighbours in the slab. */
    struct block *prev, *next;    /* In its list, while it is free. */
    bool free;
};

/* All zeros but for the first two fields is an empty pool. */
struct pool {
    uint64_t slab_size;
    uint64_t granularity;
    uint64_t reserved;
    struct block *by_size[64]; /* By the highest bit. */
    struct block *undivided, *quarantined;
};

static inline uint64_t pool_round(uint64_t size)
{
    return (size + POOL_ALIGNMENT - 1) & ~(uint64_t)(POOL_ALIGNMENT - 1);
}

/* Stops cutting new blocks from the slab of this block, which is in use or NULL. */
void pool_quarantine(struct pool *pool, struct block *block);

/* ---- Budgets ---- */

struct budget {
    struct services *services;
    enum memory_kind kind;
    _Atomic uint64_t *spare; /* In the account, where the supervisor may take it back. */
    uint64_t kept;           /* Gathered for a waiting task, and so out of the account. */
    bool asking;
    uint64_t asked; /* The stamp of the last request. */
    struct failure *refusal;
    uint64_t refused_ms;
};

enum memory_result { MEMORY_OK, MEMORY_WAIT, MEMORY_FAILED };

/* Gathers `bytes` in `kept`, for the task with that serial. If it fails, `refusal` says why. */
enum memory_result budget_gather(struct budget *budget, uint64_t bytes, uint64_t serial);
/* As engine_grant(). */
void budget_grant(struct budget *budget, uint64_t bytes, const char *refusal);
/* Puts back what was gathered, unless the supervisor's answer is still to come. */
void budget_relax(struct budget *budget);

/* ---- Storage ---- */

/* The contents of one buffer. */
struct storage {
    /* Why the contents are not to be used, until they are replaced. The manual says "spoiled". */
    struct failure *poison;
    device_address address; /* That of `device_block`, or 0. */
    /* Where the contents will be once all that was launched has run. If nowhere, they are zero. */
    bool on_device, on_host;
    bool leaving;                     /* Its device memory goes as soon as no work uses it. */
    struct shared_allocation *shared; /* Of a named buffer. */
    struct dep_node *node;            /* Orders the copies that move it. */
    uint64_t size;

    struct device_memory *memory;
    uint64_t footprint; /* What it counts for on the device. */
    struct block *device_block, *host_block;
    struct storage *prev, *next; /* Among the residents of the device. */
    fence written_back;
    size_t acquisitions;    /* Granted, or about to be. */
    uint64_t *pending_free; /* If it is leaving because it was destroyed: its client's total. */
};

struct host_memory {
    struct device *device; /* It registers the slabs. */
    struct budget budget;
    struct pool pool;
    uint64_t limit, used;
    struct storage *const *residents; /* Those whose host copies it may take back. */
    bool growing;
    struct failure *refusal; /* Of the last attempt to grow, for the task that needed it. */
    uint64_t refused_size;
};

struct device_memory {
    struct device *device;
    struct host_memory *host;
    struct budget budget;
    struct pool pool;
    uint64_t limit, used;
    uint64_t shared;                    /* Of `used`, outside the pool. */
    uint64_t leaving;                   /* Of `used`. */
    struct storage *residents;          /* Not leaving; least recently used first. */
    struct shared_allocation *settling; /* Those whose writes are launched but not finished. */
    VECTOR(struct storage *) wanted;    /* For memory_allocate(). */
};

/* Who asks for memory, and what stood in the way. */
struct request {
    struct work *work;
    uint64_t serial;       /* Of the task. */
    uint64_t host_lacking; /* With MEMORY_FAILED: bytes that would do, if they came free; or 0. */
    struct error *error;
};

void storage_init(struct storage *storage, struct device_memory *memory, struct dep_node *node,
                  uint64_t size);
/* Once it is off the device. */
void storage_free(struct storage *storage);
/* Adds it to the touches of the segment's body. */
void storage_list(struct segment *segment, struct storage *storage);

/* Notes that the segment uses it, and returns the number of its touch. */
static inline uint32_t storage_touch(struct segment *segment, struct storage *storage,
                                     unsigned mode)
{
    const struct listing *listing = &storage->node->in_segment;
    if (listing->stamp != segment->stamp)
        storage_list(segment, storage);
    struct touch *touch = &segment->body.touches.items[listing->index];
    touch->mode = modes_merge(touch->mode, mode);
    if (mode != GPUTASK_READ)
        storage->on_host = false;
    return listing->index;
}

/* The same for the last step. */
static inline void storage_use(struct segment *segment, struct storage *storage, unsigned mode)
{
    steps_use(&segment->body, storage_touch(segment, storage, mode), mode);
}

/* Adds the step to the prologue that zeroes its device memory, or reloads it from the host. */
void storage_restore(struct segment *segment, struct storage *storage);
/* Adds a copy between a part of it and host memory. */
void storage_transfer(struct work *work, struct storage *storage, uint64_t offset, uint64_t size,
                      device_address host, bool upload);
/* Copies the contents to the host, if they are not there. They arrive by `written_back`. */
enum memory_result storage_write_back(struct storage *storage, struct request *request);
/* Marks it as leaving the device. Call storage_vacate() once it has no pins. */
void storage_dismiss(struct storage *storage, uint64_t *pending_free);
void storage_vacate(struct storage *storage);

/* ---- Device memory ---- */

void device_memory_init(struct device_memory *memory, struct host_memory *host,
                        struct device *device, struct services *services, struct account *account,
                        const uint64_t limits[MEMORY_KINDS]);
/* Blocks. Frees the host's too. */
void device_memory_free(struct device_memory *memory);
/* Gives every storage in `wanted` a block, from what the budget has gathered. If it cannot, only
 * shared ones keep theirs. `pending_free` is what the client's destroyed buffers will soon free. */
enum memory_result memory_allocate(struct device_memory *memory, uint64_t pending_free,
                                   struct error *error);
/* Evicts until `size` bytes have left or are leaving, if it can. It skips the buffers whose
 * `in_task` has the stamp `spared`. */
enum memory_result memory_evict(struct device_memory *memory, uint64_t size, uint64_t spared,
                                struct request *request);
/* Unmaps empty slabs until no more than `keep` bytes are reserved. */
void memory_trim(struct device_memory *memory, uint64_t keep);

/* ---- Host memory, which the device can copy at full speed and which clients can map ---- */

/* Sets `*block`, unless it is set already or `size` is 0. Only host_pointer() refuses NULL. */
enum memory_result host_take(struct host_memory *host, uint64_t size, struct request *request,
                             struct block **block);
void host_give(struct host_memory *host, struct block *block);
/* Gives back its `host_block`. */
void host_drop_copy(struct storage *storage);
/* A small host copy can keep a whole slab alive. This drops the unneeded copies that are in a
 * quarantined slab, or in any divided slab once the clients have gone. */
void host_drop_spare_copies(struct host_memory *host);
/* Ends empty slabs until no more than `keep` bytes are reserved. */
void host_trim(struct host_memory *host, uint64_t keep);

static inline void *host_pointer(const struct block *block)
{
    return (void *)(uintptr_t)block->address; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t host_length(const struct block *block)
{
    return block ? block->length : 0;
}

static inline struct place host_place(const struct block *block)
{
    if (!block)
        return (struct place){0};
    return (struct place){&block->slab->area, block->address - block->slab->address};
}

/* ---- Shared allocations ---- */

/* A named buffer's own memory, which is never evicted and can outlive the worker. `*contents` says
 * that a write is pending from when it is admitted until the device has finished all writes. */
struct shared_allocation {
    struct block block;
    struct area area; /* Its descriptor is -1 until it has memory. */
    size_t writers;   /* Admitted, and neither launched nor released. */
    struct storage *storage;
    struct shared_allocation *prev, *next; /* In `settling`; else `prev` is NULL. */
    _Atomic uint32_t *contents;            /* NULL once it has lost its name. */
    void *owner;
    char name[];
};

void shared_create(struct storage *storage, const char *name, _Atomic uint32_t *contents,
                   void *owner);
/* Takes over the memory that it had in an earlier worker. */
bool storage_adopt(struct storage *storage, int fd, struct error *error);
void shared_begin_write(struct storage *storage);
void shared_end_write(struct storage *storage);
/* Updates `*contents` of those whose writes have finished. The segment must be empty. */
void shared_review(struct device_memory *memory, const struct exec *exec);

#endif
