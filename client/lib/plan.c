#include "client/lib/plan.h"

#include <stdlib.h>

#include "client/lib/buffer.h"
#include "client/lib/save.h"
#include "client/lib/task.h"
#include "common/types.h"
#include "common/util.h"

static bool begin_loop(gputask_client *client, const Wire__LoopBegin *message)
{
    if (client->loop_depth == WIRE_MAX_LOOP_DEPTH)
        return error_set(&client->error, GPUTASK_LIMIT, "loops are nested past the limit of %d",
                         WIRE_MAX_LOOP_DEPTH);
    client->loop_depth++;
    return request(client, WIRE__REQUEST__REQUEST_LOOP_BEGIN, &message->base);
}

gputask_status gputask_repeat_begin(gputask_client *client, uint64_t count)
{
    Wire__LoopBegin message = WIRE__LOOP_BEGIN__INIT;

    message.count = count;
    return end_task_call(client, begin_call(client) && begin_loop(client, &message), "repeat",
                         (gputask_buffer){0});
}

static bool begin_while(gputask_client *client, gputask_buffer handle, uint64_t limit,
                        uint32_t flags)
{
    Wire__LoopBegin message = WIRE__LOOP_BEGIN__INIT;
    const struct buffer *condition = buffer_use(client, handle, GPUTASK_READ);

    if (!condition)
        return blame_argument(client, 0, "condition");
    if (condition->layout.elements != 1 || type_is_float(condition->layout.type))
        return error_set(&client->error, GPUTASK_INVALID,
                         "the condition is %s, but must be one integer or bool",
                         layout_describe(&condition->layout).text);
    if (flags & ~(uint32_t)GPUTASK_CONTINUE_ON_LIMIT)
        return error_set(&client->error, GPUTASK_INVALID, "%#x has unknown flags", flags);

    message.count = limit;
    message.condition = handle_id(handle.id);
    message.flags = flags;
    return begin_loop(client, &message);
}

gputask_status gputask_while_begin(gputask_client *client, gputask_buffer condition, uint64_t limit,
                                   uint32_t flags)
{
    return end_task_call(client, begin_call(client) && begin_while(client, condition, limit, flags),
                         "while", (gputask_buffer){0});
}

static bool end_loop(gputask_client *client)
{
    if (client->loop_depth == 0)
        return error_set(&client->error, GPUTASK_INVALID, "no loop has begun");
    client->loop_depth--;
    return request(client, WIRE__REQUEST__REQUEST_LOOP_END, NULL) && buffers_end_body(client);
}

gputask_status gputask_loop_end(gputask_client *client)
{
    return end_call(client, client_usable(client) && end_loop(client), "ending a loop");
}

void plan_cleanup(void *object)
{
    struct plan *plan = object;

    handle_list_free(&plan->written);
    handle_list_free(&plan->saves);
}

static bool begin_plan(gputask_client *client)
{
    if (!outside_recording(client))
        return false;
    client->recording = table_add(&client->plans, sizeof *client->recording, &client->error);
    return client->recording && request(client, WIRE__REQUEST__REQUEST_PLAN_BEGIN, NULL);
}

gputask_status gputask_plan_begin(gputask_client *client)
{
    return end_call(client, begin_call(client) && begin_plan(client), "beginning a plan");
}

static bool end_plan(gputask_client *client, gputask_plan *handle)
{
    if (!client->recording)
        return error_set(&client->error, GPUTASK_INVALID, "no plan has begun");
    if (client->loop_depth > 0)
        return error_set(&client->error, GPUTASK_INVALID, "a loop in it has not ended");
    if (!require_pointer(client, handle, "the place for its handle"))
        return false;
    handle->id = client->recording->handle;
    client->recording = NULL;
    return request_id(client, WIRE__REQUEST__REQUEST_PLAN_END, handle_id(handle->id)) &&
           buffers_end_body(client);
}

gputask_status gputask_plan_end(gputask_client *client, gputask_plan *plan)
{
    if (plan)
        *plan = (gputask_plan){0};
    return end_call(client, client_usable(client) && end_plan(client, plan), "ending a plan");
}

static bool bind_buffer(gputask_client *client, const gputask_binding *binding,
                        Wire__PlanRun *message)
{
    const struct buffer *recorded = buffer_use(client, binding->recorded, GPUTASK_READ);
    const struct buffer *buffer =
        recorded ? buffer_use(client, binding->value.buffer, GPUTASK_READ) : NULL;

    if (!buffer)
        return false;
    if (!layout_equal(&recorded->layout, &buffer->layout))
        return error_set(&client->error, GPUTASK_INVALID, "%s cannot take the place of %s",
                         layout_describe(&buffer->layout).text,
                         layout_describe(&recorded->layout).text);
    message->buffers[message->n_buffers++] = handle_id(recorded->handle);
    message->buffers[message->n_buffers++] = handle_id(buffer->handle);
    return true;
}

static bool bind(gputask_client *client, const gputask_binding *binding, Wire__PlanRun *message)
{
    const gputask_arg *value = &binding->value;

    if (value->kind == GPUTASK_ARG_BUFFER && value->variable == 0)
        return bind_buffer(client, binding, message);
    if (value->kind != GPUTASK_ARG_SCALAR || value->variable == 0)
        return error_set(&client->error, GPUTASK_INVALID,
                         "it must bind a buffer, or set a variable, from 1, to a scalar");
    message->variables[message->n_variables++] = value->variable;
    message->variables[message->n_variables++] = value->type;
    return scalar_bits(client, value, &message->variables[message->n_variables++]);
}

static bool run_plan(gputask_client *client, gputask_plan handle, const gputask_binding *bindings,
                     size_t count)
{
    Wire__PlanRun message = WIRE__PLAN_RUN__INIT;
    const struct plan *plan = table_require(&client->plans, handle.id, &client->error);

    if (!plan || !outside_recording(client) ||
        (count > 0 && !require_pointer(client, bindings, "the list of bindings")))
        return false;
    if (count > WIRE_MAX_ACCESSES)
        return error_set(&client->error, GPUTASK_LIMIT, "%zu bindings are past the limit of %d",
                         count, WIRE_MAX_ACCESSES);

    message.plan = handle_id(handle.id);
    static uint8_t zeros[WIRE_MAX_BALLAST];
    message.ballast = (ProtobufCBinaryData){MIN(plan->buffer_count, sizeof zeros), zeros};
    message.buffers = client->scratch->accesses;
    message.variables = client->scratch->wide;
    for (size_t i = 0; i < count; i++)
        if (!bind(client, &bindings[i], &message))
            return error_set(&client->error, client->error.status, "binding %zu: %s", i + 1,
                             client->error.text);
    client->touched_named |= plan->touches_named;
    return saves_share(client, &plan->saves) &&
           request(client, WIRE__REQUEST__REQUEST_PLAN_RUN, &message.base);
}

/* Spoils what the run would have written: the buffers that were bound, not those they replace. */
static gputask_status refuse_run(gputask_client *client, gputask_plan handle,
                                 const gputask_binding *bindings, size_t count)
{
    const struct plan *plan = client ? table_find(&client->plans, handle.id) : NULL;
    size_t written_count = plan ? plan->written.count : 0;
    uint64_t *written = calloc(written_count + 1, sizeof *written);

    if (!written && client_usable(client))
        client_end(client, GPUTASK_NO_MEMORY, "this process has no memory for a request");
    for (size_t i = 0; written && i < written_count; i++) {
        written[i] = plan->written.items[i];
        for (size_t j = 0; bindings && j < count; j++)
            if (bindings[j].recorded.id == plan->written.items[i])
                written[i] = bindings[j].value.buffer.id;
    }
    gputask_status status = refuse_task(client, "plan", written, written ? written_count : 0);
    free(written);
    return status;
}

gputask_status gputask_plan_run(gputask_client *client, gputask_plan plan,
                                const gputask_binding *bindings, size_t count)
{
    if (begin_call(client) && run_plan(client, plan, bindings, count))
        return task_added(client);
    return refuse_run(client, plan, bindings, count);
}

static bool destroy_plan(gputask_client *client, gputask_plan handle)
{
    struct plan *plan = table_require(&client->plans, handle.id, &client->error);

    if (!plan || !outside_recording(client))
        return false;
    saves_release(client, &plan->saves);
    plan_cleanup(plan);
    table_remove(&client->plans, plan);
    return request_id(client, WIRE__REQUEST__REQUEST_PLAN_DESTROY, handle_id(handle.id));
}

gputask_status gputask_plan_destroy(gputask_client *client, gputask_plan plan)
{
    return end_call(client, begin_call(client) && destroy_plan(client, plan), "destroying a plan");
}
