/* The memory of named buffers, and the record of what the next worker would find in it. */
#include <unistd.h>
#include <utlist.h>

#include "daemon/engine/memory/internal.h"

enum { RESERVED_FILES = 32 }; /* For clients, host memory and compilers. */

void shared_create(struct storage *storage, const char *name, _Atomic uint32_t *contents,
                   void *owner)
{
    size_t size = strlen(name) + 1;
    struct shared_allocation *shared = must(calloc(1, sizeof *shared + size));
    memcpy(shared->name, name, size);
    shared->storage = storage;
    shared->contents = contents;
    shared->owner = owner;
    shared->area.fd = -1;
    shared->area.size = roundup(storage->size, storage->memory->device->shared_grain);
    storage->footprint = shared->area.size;
    storage->shared = shared;
}

void shared_unmap(struct storage *storage)
{
    struct shared_allocation *shared = storage->shared;
    struct device *device = storage->memory->device;
    device->ops->memory_unmap(device, shared->block.address, shared->area.size);
    storage->memory->shared -= shared->area.size;
    close(shared->area.fd);
    shared->area.fd = -1;
}

bool shared_map(struct storage *storage, struct error *error)
{
    struct shared_allocation *shared = storage->shared;
    struct device_memory *memory = storage->memory;
    bool is_new = shared->area.fd < 0;
    if (!memory->device->ops->memory_share(memory->device, shared->area.size, &shared->area.fd,
                                           &shared->block.address, error))
        return false;
    memory->shared += shared->area.size;
    /* A buffer that has lost its name keeps its descriptor while it is open, so the limit on named
     * buffers does not bound these. A new descriptor has the lowest number that was free. */
    long most = sysconf(_SC_OPEN_MAX);
    if (is_new && shared->area.fd >= most - RESERVED_FILES) {
        shared_unmap(storage);
        return error_set(error, GPUTASK_LIMIT, "the worker is at its limit of %ld open files",
                         most);
    }
    shared->area.id = next_stamp();
    storage->device_block = &shared->block;
    if (is_new && shared->contents)
        memory->budget.services->events->allocated(shared->owner, &shared->area);
    return true;
}

static void unlist(struct shared_allocation *shared)
{
    DL_DELETE(shared->storage->memory->settling, shared);
    shared->prev = NULL;
}

void shared_free(struct shared_allocation *shared)
{
    if (shared->prev)
        unlist(shared);
    free(shared);
}

void shared_begin_write(struct storage *storage)
{
    struct shared_allocation *shared = storage->shared;
    if (shared->prev)
        unlist(shared);
    else if (shared->writers == 0 && shared->contents)
        *shared->contents = CONTENTS_WRITE_PENDING;
    shared->writers++;
}

void shared_end_write(struct storage *storage)
{
    struct shared_allocation *shared = storage->shared;
    if (--shared->writers > 0 || !shared->contents)
        return;
    DL_APPEND(storage->memory->settling, shared);
}

static bool is_settled(const struct storage *storage, const struct exec *exec)
{
    size_t count;
    const fence *fences = history_before(&storage->node->history, GPUTASK_READ, &count);
    for (size_t i = 0; i < count; i++)
        if (!exec_has_reached(exec, fences[i]))
            return false;
    return storage->on_device || !storage->on_host;
}

void shared_review(struct device_memory *memory, const struct exec *exec)
{
    struct shared_allocation *shared, *next;
    DL_FOREACH_SAFE (memory->settling, shared, next) {
        const struct storage *storage = shared->storage;
        if (!storage->poison && !is_settled(storage, exec))
            continue;
        if (shared->contents && !storage->poison)
            *shared->contents = storage->on_device ? CONTENTS_WHOLE : CONTENTS_ZERO;
        unlist(shared);
    }
}
