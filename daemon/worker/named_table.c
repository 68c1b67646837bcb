#include "daemon/worker/named_table.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/named.h"
#include "daemon/worker/saved/save.h"

struct named *named_find(const struct worker *worker, const char *name)
{
    struct named *named;
    HASH_FIND_STR(worker->named, name, named);
    return named;
}

uint32_t named_count(const struct worker *worker)
{
    return HASH_COUNT(worker->named);
}

uint32_t named_slots(const struct worker *worker)
{
    return (uint32_t)MIN(worker->settings.vault_size / sizeof(struct vault_entry),
                         NAMED_REGISTRY_SLOTS);
}

static void keep(const struct worker *worker, const struct vault_entry *entry, uint64_t bytes,
                 int fd)
{
    uint32_t slot = (uint32_t)(entry - (const struct vault_entry *)worker->settings.vault);
    worker->events.keep(worker->events.context,
                        &(struct worker_kept){slot, entry->serial, bytes, fd});
}

void named_housed(void *owner, const struct area *memory)
{
    const struct named *named = owner;
    named->entry->serial++;
    keep(named->worker, named->entry, memory->size, memory->fd);
}

static struct named *add(struct worker *worker, struct vault_entry *entry, uint32_t id)
{
    size_t size = strlen(entry->name) + 1;
    struct named *named = must(calloc(1, sizeof *named + size));
    memcpy(named->name, entry->name, size);
    named->worker = worker;
    named->entry = entry;
    named->buffer = buffer_create(worker->engine, &entry->layout, id);
    buffer_name(named->buffer, named->name, &entry->contents, named);
    HASH_ADD_STR(worker->named, name, named);
    return named;
}

struct named *named_make(struct worker *worker, const char *name, const gputask_layout *layout,
                         uint32_t id)
{
    return add(worker, must(vault_add(worker->settings.vault, name, layout)), id);
}

struct named *named_load(struct worker *worker, const struct saved_record *record)
{
    gputask_layout layout = saved_layout(record);
    struct named *named = named_make(worker, record->name, &layout, 0);
    named->entry->origin = record->origin;
    named->load = load_start(worker->loop, &worker->saved, record, named->buffer,
                             worker->settings.limits.memory[MEMORY_HOST]);
    worker->loads++;
    return named;
}

/* So that after a crash the next daemon can say that it was lost. */
static void list_in_file(const struct named *named)
{
    struct saved_file *file = &named->worker->saved;
    const struct saved_record *old = saved_find(file, named->name);
    struct saved_record record =
        saved_record_of(named->name, &named->entry->layout, SAVED_IN_MEMORY);
    if (file->path && (!old || old->state != SAVED_IN_MEMORY) && !saved_put(file, &record))
        warn("cannot list buffer '%s' in %s", named->name, file->path);
}

void named_publish(struct named *named)
{
    list_in_file(named);
    named->entry->state = ENTRY_PUBLISHED;
}

bool named_attach(struct worker *worker, const struct worker_saved *answer, struct error *error)
{
    if (answer->refusal) {
        *error = *answer->refusal;
        return false;
    }
    if (answer->fd < 0)
        return true;
    if (!saved_open(&worker->saved, answer->fd, answer->path, error))
        return false;
    for (const struct named *named = worker->named; named; named = named->hh.next)
        if (named->entry->state == ENTRY_PUBLISHED)
            list_in_file(named);
    return true;
}

static enum saved_state state_to_save(const struct named *named)
{
    if (named->entry->contents == CONTENTS_TORN)
        return SAVED_SPOILED;
    return named->entry->contents == CONTENTS_ZERO || layout_bytes(&named->entry->layout) == 0
               ? SAVED_ZEROS
               : SAVED_CONTENTS;
}

void worker_save(struct worker *worker, const struct worker_saved *file)
{
    struct error error;
    struct saver *saver =
        named_attach(worker, file, &error)
            ? saver_create(&worker->saved, worker->device, &worker->settings.account->saved, &error)
            : NULL;
    if (!saver) {
        warnx("cannot save the named buffers: %s", error.text);
        return;
    }
    for (const struct named *named = worker->named; named; named = named->hh.next) {
        struct saved_record record =
            saved_record_of(named->name, buffer_layout(named->buffer), state_to_save(named));
        record.origin = named->entry->origin;
        saver_add(saver, record, buffer_address(named->buffer));
    }
    saver_finish(saver);
}

/* Leaves the vault as it is. */
static void let_go(struct named *named)
{
    buffer_unname(named->buffer);
    buffer_release(named->buffer, NULL);
    free(named);
}

void named_forget(struct named *named)
{
    struct worker *worker = named->worker;
    named->entry->state = ENTRY_FREE;
    keep(worker, named->entry, 0, -1);
    HASH_DEL(worker->named, named);
    let_go(named);
}

/* Takes over `memory`, whose descriptor is -1 if the supervisor has none for the entry's slot. */
static void revive(struct worker *worker, struct vault_entry *entry, struct worker_kept memory)
{
    bool sound = vault_entry_is_sound(entry) && !named_find(worker, entry->name), used = false;
    int fd = sound && memory.serial == entry->serial ? memory.fd : -1;
    if (sound)
        used = buffer_revive(add(worker, entry, 0)->buffer, fd);
    else if (entry->state != ENTRY_FREE)
        entry->state = ENTRY_FREE;
    if (memory.fd >= 0 && !used)
        keep(worker, entry, 0, -1);
    if (memory.fd != fd)
        close(memory.fd);
}

void worker_restore(struct worker *worker, const struct worker_kept *kept, size_t count)
{
    struct vault_entry *vault = worker->settings.vault;
    struct worker_kept *by_slot = must(malloc(NAMED_REGISTRY_SLOTS * sizeof *by_slot));
    for (size_t slot = 0; slot < NAMED_REGISTRY_SLOTS; slot++)
        by_slot[slot] = (struct worker_kept){.fd = -1};
    for (size_t i = 0; i < count; i++)
        by_slot[kept[i].slot] = kept[i];
    for (size_t slot = 0; slot < named_slots(worker); slot++)
        revive(worker, &vault[slot], by_slot[slot]);
    free(by_slot);
}

void named_free(struct worker *worker)
{
    struct named *named = worker->named;
    HASH_CLEAR(hh, worker->named);
    for (struct named *next; named; named = next) {
        next = named->hh.next;
        let_go(named);
    }
    saved_close(&worker->saved);
}

size_t worker_list_named(const struct worker *worker, char **names, size_t most)
{
    size_t count = 0;

    for (struct named *named = worker->named; named && count < most; named = named->hh.next)
        names[count++] = named->name;
    return count;
}
