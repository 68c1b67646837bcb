#include "client/lib/table.h"

#include <stdlib.h>

#include "common/util.h"
#include "proto/wire.h"

_Static_assert(WIRE_MAX_ID < 1 << HANDLE_ID_BITS, "a handle holds any id");

void table_explain_miss(const struct table *table, uint64_t handle, struct error *error)
{
    if (handle == 0)
        error_set(error, GPUTASK_INVALID, "the %s handle is empty", table->kind);
    else
        error_set(error, GPUTASK_INVALID, "the %s handle is stale, or of another client",
                  table->kind);
}

static bool grow(struct table *table, struct error *error)
{
    if (table->capacity == WIRE_MAX_ID)
        return error_set(error, GPUTASK_LIMIT, "the client is at the limit of %d %s handles",
                         WIRE_MAX_ID, table->kind);

    uint32_t capacity = MIN(MAX(table->capacity * 2, 16), WIRE_MAX_ID);
    uint64_t **objects = reallocarray(table->objects, capacity, sizeof *objects);
    if (!objects)
        return error_no_memory(error);
    table->objects = objects;

    uint32_t *free_ids = reallocarray(table->free_ids, capacity, sizeof *free_ids);
    if (!free_ids)
        return error_no_memory(error);
    table->free_ids = free_ids;
    table->capacity = capacity;
    return true;
}

void *table_add(struct table *table, size_t size, struct error *error)
{
    if (table->free_count == 0 && table->count == table->capacity && !grow(table, error))
        return NULL;

    uint64_t *object = calloc(1, size);
    if (!object) {
        error_no_memory(error);
        return NULL;
    }
    uint32_t id = table->free_count > 0 ? table->free_ids[--table->free_count] : ++table->count;
    *object = ++*table->serial << HANDLE_ID_BITS | id;
    table->objects[id - 1] = object;
    return object;
}

void table_remove(struct table *table, void *object)
{
    uint32_t id = handle_id(*(uint64_t *)object);

    table->objects[id - 1] = NULL;
    table->free_ids[table->free_count++] = id;
    free(object);
}

void table_free(struct table *table, void (*cleanup)(void *object))
{
    for (uint32_t i = 0; i < table->count; i++) {
        if (cleanup && table->objects[i])
            cleanup(table->objects[i]);
        free(table->objects[i]);
    }
    free(table->objects);
    free(table->free_ids);
}

bool handle_list_add(struct handle_list *list, uint64_t handle, struct error *error)
{
    if (list->count == list->capacity) {
        size_t capacity = MAX(list->capacity * 2, 4);
        uint64_t *items = reallocarray(list->items, capacity, sizeof *items);
        if (!items)
            return error_no_memory(error);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = handle;
    return true;
}

void handle_list_free(struct handle_list *list)
{
    free(list->items);
    *list = (struct handle_list){0};
}
