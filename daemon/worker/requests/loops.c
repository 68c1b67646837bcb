/* The requests about loops and plans. */
#include <stdlib.h>

#include "common/types.h"
#include "daemon/worker/requests/handlers.h"

bool serve_loop_begin(struct connection *connection, const void *message, struct error *error)
{
    _Static_assert((int)WIRE_MAX_LOOP_DEPTH <= (int)ENGINE_MAX_DEPTH, "the engine can nest them");
    const Wire__LoopBegin *begin = message;
    struct buffer *condition = NULL;
    if (begin->condition && !(condition = request_buffer(connection, begin->condition, error)))
        return false;
    if (connection->loops == WIRE_MAX_LOOP_DEPTH)
        return malformed(error, "it is past the limit of %d nested loops", WIRE_MAX_LOOP_DEPTH);
    connection->loops++;
    loop_note_begin(connection, begin->count, condition);
    loop_begin(connection->client, begin->count, condition, begin->flags);
    return true;
}

bool serve_loop_end(struct connection *connection, const void *message, struct error *error)
{
    if (connection->loops == 0)
        return malformed(error, "no loop is open");
    connection->loops--;
    loop_note_end(connection);
    loop_end(connection->client);
    return true;
}

bool serve_plan_begin(struct connection *connection, const void *message, struct error *error)
{
    connection->planning = true;
    plan_begin(connection->client);
    return true;
}

bool serve_plan_end(struct connection *connection, const void *message, struct error *error)
{
    uint64_t id = ((const Wire__Id *)message)->id;
    if (!connection->planning || connection->loops)
        return malformed(error, "no plan is open, or a loop still is");
    if (!request_new_id(&connection->plans, "plan", id, error))
        return false;
    connection->planning = false;
    handle_set(&connection->plans, id, plan_end(connection->client));
    return true;
}

bool serve_plan_run(struct connection *connection, const void *message, struct error *error)
{
    const Wire__PlanRun *run = message;
    struct decoder *decoder = connection->decoder;
    struct plan *plan = request_object(&connection->plans, "plan", run->plan, error);
    if (!plan)
        return false;
    if (run->n_buffers % 2 || run->n_variables % 3)
        return malformed(error, "a list has the wrong length");

    decoder->bindings.count = decoder->variables.count = 0;
    for (size_t i = 0; i < run->n_buffers; i += 2) {
        struct binding binding = {request_buffer(connection, run->buffers[i], error),
                                  request_buffer(connection, run->buffers[i + 1], error)};
        if (!binding.recorded || !binding.buffer)
            return false;
        VECTOR_PUSH(&decoder->bindings, binding);
    }
    for (size_t i = 0; i < run->n_variables; i += 3) {
        const uint64_t *triple = &run->variables[i];
        if (triple[0] > UINT32_MAX || triple[1] >= TYPE_COUNT)
            return malformed(error, "a variable's number or type is out of range");
        VECTOR_PUSH(&decoder->variables, (struct variable){.number = (uint32_t)triple[0],
                                                           .type = (gputask_type)triple[1],
                                                           .value = triple[2]});
    }
    add_plan_run(connection->client, plan, decoder->bindings.items, decoder->bindings.count,
                 decoder->variables.items, decoder->variables.count);
    return true;
}

bool serve_plan_destroy(struct connection *connection, const void *message, struct error *error)
{
    uint64_t id = ((const Wire__Id *)message)->id;
    struct plan *plan = request_object(&connection->plans, "plan", id, error);
    if (!plan)
        return false;
    handle_set(&connection->plans, id, NULL);
    /* An open recording may use its buffers, and the open batch cannot wait for that. */
    plan_release(plan, connection->loops || connection->planning ? NULL : connection->client);
    return true;
}

void plans_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->plans.count; id++)
        if (connection->plans.items[id])
            plan_release(connection->plans.items[id], NULL);
    free(connection->plans.items);
    loop_notes_release(connection);
}
