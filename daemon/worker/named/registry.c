#include "daemon/worker/named/registry.h"

#include <stdio.h>

#include "common/types.h"
#include "daemon/engine/engine.h"

_Static_assert(NAMED_REGISTRY_SLOTS * sizeof(struct registry_entry) <= NAMED_REGISTRY_BYTES,
               "the entries fit");

struct registry_entry *registry_add(struct registry_entry *registry, const char *name,
                                    const gputask_layout *layout)
{
    struct registry_entry *entry = registry;
    while (entry < registry + NAMED_REGISTRY_SLOTS && entry->state != ENTRY_FREE)
        entry++;
    if (entry == registry + NAMED_REGISTRY_SLOTS)
        return NULL;
    entry->serial++;
    entry->state = ENTRY_UNPUBLISHED;
    entry->contents = CONTENTS_ZERO;
    entry->layout = *layout;
    entry->origin = 0;
    snprintf(entry->name, sizeof entry->name, "%s", name);
    return entry;
}

bool registry_entry_is_valid(const struct registry_entry *entry)
{
    const gputask_layout *stored = &entry->layout;
    gputask_layout layout;
    struct error error;
    return entry->state == ENTRY_PUBLISHED && entry->name[0] &&
           memchr(entry->name, 0, sizeof entry->name) &&
           layout_init(&layout, stored->type, stored->rank, stored->shape, &error) &&
           layout.elements == stored->elements;
}
