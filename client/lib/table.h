/* Tables that turn the user's handles into objects.
 *
 * A handle's low 24 bits are an id, and the rest is a serial number. The id is the object's
 * index in its table and its name in requests, and is reused. A serial number is never reused:
 * each client takes them from one counter with a random start. So a handle finds nothing if it
 * is stale, belongs to another client, or is for another kind of object. */
#ifndef LIB_TABLE_H
#define LIB_TABLE_H

#include "common/error.h"

enum { HANDLE_ID_BITS = 24 };

/* All zeros is an empty list. */
struct handle_list {
    uint64_t *items;
    size_t count, capacity;
};

/* Every object begins with its handle. */
struct table {
    const char *kind; /* Such as "buffer". */
    uint64_t *serial;
    uint64_t **objects; /* By id - 1. */
    uint32_t *free_ids;
    uint32_t count, free_count, capacity;
};

static inline uint32_t handle_id(uint64_t handle)
{
    return handle & ((1U << HANDLE_ID_BITS) - 1);
}

static inline void *table_find(const struct table *table, uint64_t handle)
{
    uint32_t index = handle_id(handle) - 1;
    uint64_t *object = index < table->count ? table->objects[index] : NULL;

    return object && *object == handle ? object : NULL;
}

void table_explain_miss(const struct table *table, uint64_t handle, struct error *error)
    __attribute__((cold));

/* For a handle that the user gave. */
static inline void *table_require(const struct table *table, uint64_t handle, struct error *error)
{
    void *object = table_find(table, handle);

    if (!object)
        table_explain_miss(table, handle, error);
    return object;
}

/* An object of `size` bytes that is zero but for its handle, or NULL. */
void *table_add(struct table *table, size_t size, struct error *error);
/* Frees the object. */
void table_remove(struct table *table, void *object);
/* `cleanup`, unless it is NULL, frees what an object owns. */
void table_free(struct table *table, void (*cleanup)(void *object));

bool handle_list_add(struct handle_list *list, uint64_t handle, struct error *error);
void handle_list_free(struct handle_list *list);

#endif
