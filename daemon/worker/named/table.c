#include "daemon/worker/named/table.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/named/file.h"

struct named *named_find(const struct named_table *table, const char *name)
{
    struct named *named;
    HASH_FIND_STR(table->buffers, name, named);
    return named;
}

uint32_t named_count(const struct named_table *table)
{
    return HASH_COUNT(table->buffers);
}

uint32_t named_slots(const struct named_table *table)
{
    return (uint32_t)MIN(table->registry_size / sizeof(struct registry_entry),
                         NAMED_REGISTRY_SLOTS);
}

static void report_allocation(const struct named_table *table, const struct registry_entry *entry,
                              uint64_t bytes, int fd)
{
    uint32_t slot = (uint32_t)(entry - table->registry);
    table->events.allocation(table->events.context,
                             &(struct named_allocation){slot, entry->serial, bytes, fd});
}

void named_allocated(void *owner, const struct area *memory)
{
    const struct named *named = owner;
    named->entry->serial++;
    report_allocation(named->table, named->entry, memory->size, memory->fd);
}

static struct named *add(struct named_table *table, struct registry_entry *entry, uint32_t id)
{
    size_t size = strlen(entry->name) + 1;
    struct named *named = must(calloc(1, sizeof *named + size));
    memcpy(named->name, entry->name, size);
    named->table = table;
    named->entry = entry;
    named->buffer = buffer_create(table->engine, &entry->layout, id);
    buffer_name(named->buffer, named->name, &entry->contents, named);
    HASH_ADD_STR(table->buffers, name, named);
    return named;
}

struct named *named_create(struct named_table *table, const char *name,
                           const gputask_layout *layout, uint32_t id)
{
    return add(table, must(registry_add(table->registry, name, layout)), id);
}

struct named *named_load(struct named_table *table, const struct saved_record *record)
{
    gputask_layout layout = saved_layout(record);
    struct named *named = named_create(table, record->name, &layout, 0);
    named->entry->origin = record->origin;
    named->load =
        load_start(table->loop, &table->saved, record, named->buffer, table->limits[MEMORY_HOST]);
    table->loads++;
    return named;
}

/* After a crash, this record lets the next daemon say that the buffer was lost. */
static void list_in_file(const struct named *named)
{
    struct saved_file *file = &named->table->saved;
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

bool named_attach(struct named_table *table, const struct saved_info *answer, struct error *error)
{
    if (answer->refusal) {
        *error = *answer->refusal;
        return false;
    }
    if (answer->fd < 0)
        return true;
    if (!saved_open(&table->saved, answer->fd, answer->path, error))
        return false;
    for (const struct named *named = table->buffers; named; named = named->hh.next)
        if (named->entry->state == ENTRY_PUBLISHED)
            list_in_file(named);
    return true;
}

static enum saved_state state_to_save(const struct named *named)
{
    if (named->entry->contents == CONTENTS_WRITE_PENDING)
        return SAVED_SPOILED;
    return named->entry->contents == CONTENTS_ZERO || layout_bytes(&named->entry->layout) == 0
               ? SAVED_ZEROS
               : SAVED_CONTENTS;
}

void named_save(struct named_table *table, const struct saved_info *file,
                _Atomic uint64_t *progress)
{
    struct error error;
    struct saver *saver = named_attach(table, file, &error)
                              ? saver_create(&table->saved, table->device, progress, &error)
                              : NULL;
    if (!saver) {
        warnx("cannot save the named buffers: %s", error.text);
        return;
    }
    for (const struct named *named = table->buffers; named; named = named->hh.next) {
        struct saved_record record =
            saved_record_of(named->name, buffer_layout(named->buffer), state_to_save(named));
        record.origin = named->entry->origin;
        saver_add(saver, record, buffer_address(named->buffer));
    }
    saver_finish(saver);
}

/* Leaves the registry as it is. */
static void release(struct named *named)
{
    buffer_unname(named->buffer);
    buffer_release(named->buffer, NULL);
    free(named);
}

void named_discard(struct named *named)
{
    struct named_table *table = named->table;
    named->entry->state = ENTRY_FREE;
    report_allocation(table, named->entry, 0, -1);
    HASH_DEL(table->buffers, named);
    release(named);
}

/* Takes over `memory`, whose descriptor is -1 if the supervisor has none for the entry's slot. */
static void restore_entry(struct named_table *table, struct registry_entry *entry,
                          struct named_allocation memory)
{
    bool valid = registry_entry_is_valid(entry) && !named_find(table, entry->name), used = false;
    int fd = valid && memory.serial == entry->serial ? memory.fd : -1;
    if (valid)
        used = buffer_revive(add(table, entry, 0)->buffer, fd);
    else if (entry->state != ENTRY_FREE)
        entry->state = ENTRY_FREE;
    if (memory.fd >= 0 && !used)
        report_allocation(table, entry, 0, -1);
    if (memory.fd != fd)
        close(memory.fd);
}

void named_restore(struct named_table *table, const struct named_allocation *allocation,
                   size_t count)
{
    struct registry_entry *registry = table->registry;
    struct named_allocation *by_slot = must(malloc(NAMED_REGISTRY_SLOTS * sizeof *by_slot));
    for (size_t slot = 0; slot < NAMED_REGISTRY_SLOTS; slot++)
        by_slot[slot] = (struct named_allocation){.fd = -1};
    for (size_t i = 0; i < count; i++)
        by_slot[allocation[i].slot] = allocation[i];
    for (size_t slot = 0; slot < named_slots(table); slot++)
        restore_entry(table, &registry[slot], by_slot[slot]);
    free(by_slot);
}

void named_free(struct named_table *table)
{
    struct named *named = table->buffers;
    HASH_CLEAR(hh, table->buffers);
    for (struct named *next; named; named = next) {
        next = named->hh.next;
        release(named);
    }
    saved_close(&table->saved);
}
