/* The objects of one kind that a client has given ids to. */
#ifndef WORKER_HANDLES_H
#define WORKER_HANDLES_H

#include <stdbool.h>
#include <stdint.h>

#include "common/must.h"

typedef VECTOR(void *) handles;

/* NULL if there is none. */
static inline void *handle_get(const handles *table, uint64_t id)
{
    return id < table->count ? table->items[id] : NULL;
}

/* Whether a new object may have this id. */
bool handle_is_free(const handles *table, uint64_t id);
void handle_set(handles *table, uint64_t id, void *object);

#endif
