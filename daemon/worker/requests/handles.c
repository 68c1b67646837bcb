#include "daemon/worker/requests/handles.h"

#include "proto/wire.h"

bool handle_is_free(const handles *table, uint64_t id)
{
    return id > 0 && id <= WIRE_MAX_ID && !handle_get(table, id);
}

void handle_set(handles *table, uint64_t id, void *object)
{
    while (table->count <= id)
        VECTOR_PUSH(table, NULL);
    table->items[id] = object;
}
