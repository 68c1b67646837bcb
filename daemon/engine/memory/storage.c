/* Keeps the copies of a buffer's contents true, and moves them between the device and the host. */
#include <utlist.h>

#include "daemon/engine/memory/internal.h"

void storage_init(struct storage *storage, struct device_memory *memory, struct dep_node *node,
                  uint64_t size)
{
    *storage = (struct storage){.memory = memory,
                                .node = node,
                                .size = size,
                                .footprint = pool_round(size),
                                .on_device = size == 0};
}

void storage_free(struct storage *storage)
{
    host_drop_copy(storage);
    if (storage->shared)
        shared_free(storage->shared);
    failure_release(storage->poison);
}

/* Makes it the most recently used. */
static void renew(struct storage *storage)
{
    if (storage->prev) {
        DL_DELETE(storage->memory->residents, storage);
        DL_APPEND(storage->memory->residents, storage);
    }
}

void storage_list(struct segment *segment, struct storage *storage)
{
    struct dep_node *node = storage->node;
    node->in_segment = (struct listing){segment->stamp, (uint32_t)segment->body.touches.count};
    node->pins++;
    VECTOR_PUSH(&segment->body.touches, (struct touch){node, storage->address, storage->size, 0});
    renew(storage);
}

void storage_restore(struct segment *segment, struct storage *storage)
{
    const struct touch touch = {storage->node, storage->address, storage->size, GPUTASK_WRITE};
    segment_restore(segment, touch, storage->on_host ? storage->host_block->address : 0,
                    pool_round(storage->size), storage->device_block->lower);
    storage->on_device = true;
    renew(storage);
}

void storage_transfer(struct work *work, struct storage *storage, uint64_t offset, uint64_t size,
                      device_address host, bool upload)
{
    device_address part = storage->address + offset;
    segment_copy(work, upload ? part : host, upload ? host : part, size, true);
    storage_use(&work->exec->segment, storage, upload ? GPUTASK_WRITE : GPUTASK_READ);
}

enum memory_result storage_write_back(struct storage *storage, struct request *request)
{
    if (storage->on_host)
        return MEMORY_OK;
    enum memory_result result =
        host_take(storage->memory->host, storage->size, request, &storage->host_block);
    if (result != MEMORY_OK)
        return result;
    /* In a segment of its own, so that its fence is known. */
    segment_flush(request->work);
    storage_transfer(request->work, storage, 0, storage->size, storage->host_block->address, false);
    segment_flush(request->work);
    storage->written_back = request->work->exec->last_fence;
    storage->on_host = true;
    return MEMORY_OK;
}

/* The least recently used go first, and those that work still uses only if that is not enough. */
enum memory_result memory_evict(struct device_memory *memory, uint64_t size, uint64_t spared,
                                struct request *request)
{
    uint64_t used = memory->used;
    segment_flush(request->work);
    for (int take_busy = 0; take_busy < 2; take_busy++) {
        struct storage *victim = memory->residents, *next;
        for (; victim && used - memory->used + memory->leaving < size; victim = next) {
            next = victim->next;
            if (victim->shared || victim->node->in_task.stamp == spared ||
                (victim->node->pins && !take_busy))
                continue;
            enum memory_result result =
                victim->poison ? MEMORY_OK : storage_write_back(victim, request);
            if (result != MEMORY_OK)
                return result;
            request->work->client->stats.evictions++;
            storage_dismiss(victim, NULL);
            if (!victim->node->pins)
                storage_vacate(victim);
        }
    }
    return MEMORY_OK;
}
