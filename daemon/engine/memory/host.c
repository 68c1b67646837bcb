/* Host memory. Registering a slab with the device is slow, so it is done on the thread pool. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/sealed.h"
#include "daemon/engine/memory/internal.h"

enum { SLAB_SIZE = 8 << 20, GRANULARITY = 64 << 10 };

/* The making or the end of a slab. */
struct slab_job {
    uv_work_t request;
    struct host_memory *host;
    struct slab slab;
    struct error error;
};

void host_init(struct host_memory *host, uint64_t limit)
{
    uint64_t largest_file = file_size_limit() / GRANULARITY * GRANULARITY;
    host->limit = limit;
    host->pool.granularity = GRANULARITY;
    host->pool.slab_size = MAX(MIN(MIN(limit, SLAB_SIZE), largest_file), GRANULARITY);
}

static void make_slab(uv_work_t *request)
{
    struct slab_job *job = CONTAINER_OF(request, struct slab_job, request);
    struct device *device = job->host->device;
    struct area *area = &job->slab.area;
    area->size = job->slab.size;
    void *memory = sealed_create_mapped("gputask", area->size, &area->fd);
    if (!memory || madvise(memory, area->size, MADV_DONTFORK) != 0) {
        error_set(&job->error, GPUTASK_NO_MEMORY, "%s",
                  errno == EFBIG ? "it is past the daemon's file size limit (ulimit -f)"
                                 : strerror(errno));
    } else if (device->ops->host_register(device, memory, area->size, &job->error)) {
        job->slab.address = (uintptr_t)memory;
        return;
    }
    if (memory) {
        munmap(memory, area->size);
        close(area->fd);
    }
}

static void destroy_slab(struct device *device, const struct slab *slab)
{
    void *memory = host_pointer(&(struct block){.address = slab->address});
    device->ops->host_unregister(device, memory);
    munmap(memory, slab->size);
    close(slab->area.fd);
}

static void end_slab(uv_work_t *request)
{
    struct slab_job *job = CONTAINER_OF(request, struct slab_job, request);
    destroy_slab(job->host->device, &job->slab);
}

static void after_job(uv_work_t *request, int status)
{
    (void)status;
    struct slab_job *job = CONTAINER_OF(request, struct slab_job, request);
    job->host->budget.services->async_work--;
    free(job);
}

static void after_make(uv_work_t *request, int status)
{
    struct slab_job *job = CONTAINER_OF(request, struct slab_job, request);
    struct host_memory *host = job->host;
    if (job->slab.address) {
        job->slab.area.id = next_stamp();
        pool_add(&host->pool, &job->slab);
    } else {
        host->refusal = failure_create(job->error.status, "%s", job->error.text);
        host->refused_size = job->slab.size;
    }
    host->growing = false;
    host->budget.services->retry = true;
    after_job(request, status);
}

static void start_job(struct host_memory *host, struct slab slab, uv_work_cb work,
                      uv_after_work_cb after)
{
    struct slab_job *job = must(malloc(sizeof *job));
    *job = (struct slab_job){.host = host, .slab = slab};
    host->budget.services->async_work++;
    uv_queue_work(host->budget.services->loop, &job->request, work, after);
}

static void discard(struct host_memory *host, struct slab slab)
{
    const struct services *services = host->budget.services;
    services->events->area_gone(services->owner, slab.area.id);
    start_job(host, slab, end_slab, after_job);
}

void host_trim(struct host_memory *host, uint64_t keep)
{
    struct slab slab;
    while (host->pool.reserved > keep && pool_remove(&host->pool, &slab))
        discard(host, slab);
}

void host_free(struct host_memory *host)
{
    struct slab slab;
    while (pool_remove(&host->pool, &slab))
        destroy_slab(host->device, &slab);
    failure_release(host->refusal);
    failure_release(host->budget.refusal);
}

void host_give(struct host_memory *host, struct block *block)
{
    if (!block)
        return;
    bool quarantined = block->slab->quarantined;
    struct slab slab;
    host->used -= pool_round(block->length);
    host->budget.kept += pool_round(block->length);
    pool_give(&host->pool, block);
    /* Without clients the engine may be about to end, so no job may be started. */
    if (quarantined && host->budget.services->clients &&
        pool_remove_quarantined(&host->pool, &slab))
        discard(host, slab);
}

void host_drop_copy(struct storage *storage)
{
    host_give(storage->memory->host, storage->host_block);
    storage->host_block = NULL;
    storage->on_host = false;
}

static bool has_spare_copy(const struct storage *storage)
{
    return storage->host_block && storage->on_device && !storage->node->pins &&
           !storage->acquisitions;
}

void host_drop_spare_copies(struct host_memory *host)
{
    for (struct storage *storage = *host->residents; storage; storage = storage->next) {
        if (!has_spare_copy(storage))
            continue;
        const struct slab *slab = storage->host_block->slab;
        if (slab->quarantined || (!host->budget.services->clients && !slab->undivided))
            host_drop_copy(storage);
    }
}

/* Takes host memory from buffers that can do without it, until `size` more is within `limit`. */
static bool make_room(struct host_memory *host, uint64_t size, uint64_t limit)
{
    struct storage *storage = *host->residents;
    for (; storage && host->used + size > limit; storage = storage->next)
        if (has_spare_copy(storage))
            host_drop_copy(storage);
    return host->used + size <= limit;
}

static enum memory_result gather(struct host_memory *host, uint64_t size, struct request *request)
{
    const struct budget *budget = &host->budget;
    uint64_t rounded = pool_round(size), lacking;
    if (make_room(host, rounded, host->limit)) {
        enum memory_result result = budget_gather(&host->budget, rounded, request->serial);
        if (result != MEMORY_FAILED)
            return result;
        if (make_room(host, rounded, host->used + budget->kept))
            return MEMORY_OK;
        lacking = rounded - budget->kept;
        error_set(request->error, GPUTASK_NO_MEMORY, "it needs %s of host memory: %s",
                  bytes_describe(size).text, budget->refusal->text);
    } else {
        lacking = host->used + rounded - host->limit;
        error_set(request->error, GPUTASK_NO_MEMORY,
                  "it needs %s of host memory, beside %s in use, and the host-memory limit is %s",
                  bytes_describe(size).text, bytes_describe(host->used).text,
                  bytes_describe(host->limit).text);
    }
    request->host_lacking = size <= host->limit ? lacking : 0;
    return MEMORY_FAILED;
}

static enum memory_result grow(struct host_memory *host, uint64_t size, struct error *error)
{
    struct slab slab = pool_design(&host->pool, size);
    bool refused = host->refusal && host->refused_size == slab.size;
    if (refused)
        error_set(error, GPUTASK_NO_MEMORY, "cannot get %s of host memory: %s",
                  bytes_describe(slab.size).text, host->refusal->text);
    failure_replace(&host->refusal, NULL);
    if (refused)
        return MEMORY_FAILED;
    if (host->pool.reserved + slab.size > host->limit)
        host_trim(host, 0);
    host->growing = true;
    start_job(host, slab, make_slab, after_make);
    return MEMORY_WAIT;
}

enum memory_result host_take(struct host_memory *host, uint64_t size, struct request *request,
                             struct block **block)
{
    if (*block || size == 0)
        return MEMORY_OK;
    enum memory_result result = gather(host, size, request);
    if (result != MEMORY_OK)
        return result;
    if (!(*block = pool_take(&host->pool, size)))
        return host->growing ? MEMORY_WAIT : grow(host, size, request->error);
    (*block)->length = size;
    host->used += pool_round(size);
    host->budget.kept -= pool_round(size);
    return MEMORY_OK;
}
