/* Gives storage its blocks of device memory, and takes them back. */
#include <utlist.h>

#include "daemon/engine/memory/internal.h"

enum {
    SLAB_SIZE = 64 << 20,
    IDLE_SHARE = 32, /* Empty slabs are kept up to this fraction of the device. */
};

void device_memory_init(struct device_memory *memory, struct host_memory *host,
                        struct device *device, struct services *services, struct account *account,
                        const uint64_t limits[MEMORY_KINDS])
{
    uint64_t limit = limits[MEMORY_DEVICE];
    *memory = (struct device_memory){
        .device = device,
        .host = host,
        .budget = {.services = services, .kind = MEMORY_DEVICE, &account->spare[MEMORY_DEVICE]},
        .pool = {.slab_size = MAX(MIN(limit, SLAB_SIZE), device->granularity), device->granularity},
        .limit = limit};
    *host = (struct host_memory){
        .device = device,
        .budget = {.services = services, .kind = MEMORY_HOST, &account->spare[MEMORY_HOST]},
        .residents = &memory->residents};
    host_init(host, limits[MEMORY_HOST]);
}

void device_memory_free(struct device_memory *memory)
{
    memory_trim(memory, 0);
    host_free(memory->host);
    failure_release(memory->budget.refusal);
    free(memory->wanted.items);
}

void memory_trim(struct device_memory *memory, uint64_t keep)
{
    struct slab slab;
    while (memory->pool.reserved > keep && pool_remove(&memory->pool, &slab))
        memory->device->ops->memory_unmap(memory->device, slab.address, slab.size);
}

static struct block *grow(struct device_memory *memory, uint64_t size, struct error *error)
{
    struct device *device = memory->device;
    struct slab slab = pool_design(&memory->pool, size);
    if (memory->pool.reserved + slab.size > memory->limit)
        memory_trim(memory, 0);
    if (!device->ops->memory_map(device, slab.size, &slab.address, error)) {
        /* The device is nearly full, so ask for no more than is needed. */
        memory_trim(memory, 0);
        if (!slab.undivided)
            slab.size = roundup(size, device->granularity);
        if (!device->ops->memory_map(device, slab.size, &slab.address, error))
            return NULL;
    }
    pool_add(&memory->pool, &slab);
    return pool_take(&memory->pool, size);
}

static enum memory_result find_block(struct storage *storage, uint64_t pending_free,
                                     struct error *error)
{
    struct device_memory *memory = storage->memory;
    if (storage->shared) {
        if (shared_map(storage, error))
            return MEMORY_OK;
        memory_trim(memory, 0);
        return shared_map(storage, error) ? MEMORY_OK : MEMORY_FAILED;
    }
    if ((storage->device_block = pool_take(&memory->pool, storage->size)))
        return MEMORY_OK;
    /* Temporaries that are about to come free will do, and keep the pool from growing with the
     * depth of the queue. */
    if (pending_free >= MAX(2 * storage->size, SLAB_SIZE / 2))
        return MEMORY_WAIT;
    storage->device_block = grow(memory, storage->size, error);
    return storage->device_block ? MEMORY_OK : MEMORY_FAILED;
}

/* Charges the block that it has been given. */
static void occupy(struct storage *storage)
{
    struct device_memory *memory = storage->memory;
    storage->address = storage->device_block->address;
    memory->budget.kept -= storage->footprint;
    memory->used += storage->footprint;
    DL_APPEND(memory->residents, storage);
}

enum memory_result memory_allocate(struct device_memory *memory, uint64_t pending_free,
                                   struct error *error)
{
    struct storage **wanted = memory->wanted.items;
    enum memory_result result = MEMORY_OK;
    size_t found = 0;
    while (found < memory->wanted.count &&
           (result = find_block(wanted[found], pending_free, error)) == MEMORY_OK)
        found++;
    for (size_t i = 0; i < found; i++) {
        if (result == MEMORY_OK || wanted[i]->shared) {
            occupy(wanted[i]);
        } else {
            pool_give(&memory->pool, wanted[i]->device_block);
            wanted[i]->device_block = NULL;
        }
    }
    return result;
}

bool storage_adopt(struct storage *storage, int fd, struct error *error)
{
    if (fd < 0 || !budget_draw(&storage->memory->budget, storage->footprint))
        return error_set(error, GPUTASK_LOST, "its memory went with the worker");
    storage->shared->area.fd = fd;
    if (!shared_map(storage, error)) {
        storage->shared->area.fd = -1;
        return false;
    }
    occupy(storage);
    return true;
}

void storage_dismiss(struct storage *storage, uint64_t *pending_free)
{
    if (storage->prev)
        DL_DELETE(storage->memory->residents, storage);
    storage->prev = NULL;
    storage->leaving = true;
    storage->memory->leaving += storage->footprint;
    storage->pending_free = pending_free;
    if (pending_free)
        *pending_free += storage->size;
}

void storage_vacate(struct storage *storage)
{
    struct device_memory *memory = storage->memory;
    if (storage->pending_free)
        *storage->pending_free -= storage->size;
    memory->leaving -= storage->footprint;
    memory->used -= storage->footprint;
    memory->budget.kept += storage->footprint;
    if (storage->shared)
        shared_unmap(storage);
    else
        pool_give(&memory->pool, storage->device_block);
    /* What is refunded may be granted to another worker, which has to find it on the device. */
    memory_trim(memory, memory->used - memory->shared + memory->device->memory_total / IDLE_SHARE);
    storage->device_block = NULL;
    storage->address = 0;
    storage->on_device = storage->leaving = false;
    memory->budget.services->retry = true;
}
