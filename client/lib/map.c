/* Encodes maps. The library works out the range of indices. The worker checks the operands'
 * names, and compiles the body. */
#include <inttypes.h>

#include "client/lib/buffer.h"
#include "client/lib/map_cache.h"
#include "client/lib/task.h"
#include "common/operand.h"
#include "common/types.h"

struct range {
    uint32_t rank;
    const uint64_t *sizes;
};

static bool add_scalar(gputask_client *client, Wire__Map *message, const gputask_arg *arg)
{
    if (!arg->name || !arg->name[0])
        return error_set(&client->error, GPUTASK_INVALID,
                         "the body cannot see a scalar without a name: use gputask_as()");
    if (arg->variable && client->recording) {
        message->variables[message->n_variables++] = arg->variable;
        message->variables[message->n_variables++] = (uint32_t)message->n_operands;
    }
    return scalar_bits(client, arg, &message->operands[message->n_operands++]);
}

static bool check_reduction(gputask_client *client, const gputask_arg *arg,
                            const gputask_layout *layout)
{
    if (arg->reduction < GPUTASK_SUM || arg->reduction > GPUTASK_XOR)
        return error_set(&client->error, GPUTASK_INVALID, "%d is not a reduction", arg->reduction);
    if (layout->type == GPUTASK_TOKEN)
        return error_set(&client->error, GPUTASK_INVALID, "a token has nothing to reduce into");
    if (!map_operand_name(arg, layout->type)[0])
        return error_set(&client->error, GPUTASK_INVALID,
                         "the body cannot see a reduction without a name: use gputask_as()");
    return true;
}

static bool add_operand(gputask_client *client, Wire__Map *message, const gputask_arg *arg)
{
    if (arg->name && strlen(arg->name) > WIRE_MAX_NAME)
        return error_set(&client->error, GPUTASK_LIMIT, "the name is past the limit of %d bytes",
                         WIRE_MAX_NAME);
    if (arg->kind == GPUTASK_ARG_SCALAR)
        return add_scalar(client, message, arg);
    if ((arg->kind != GPUTASK_ARG_BUFFER && arg->kind != GPUTASK_ARG_ACCESS) || arg->first > 0)
        return error_set(&client->error, GPUTASK_INVALID,
                         "a map takes only scalars and whole buffers");
    if (arg->variable)
        return error_set(&client->error, GPUTASK_INVALID, "only a scalar can be a variable");
    if (arg->mode < GPUTASK_READ || arg->mode > GPUTASK_REDUCE)
        return error_set(&client->error, GPUTASK_INVALID, "%d is not a mode", arg->mode);

    const struct buffer *buffer = buffer_use(client, arg->buffer, arg->mode);
    message->operands[message->n_operands++] = handle_id(arg->buffer.id);
    return buffer && (arg->mode != GPUTASK_REDUCE || check_reduction(client, arg, &buffer->layout));
}

static bool is_reduced(const gputask_arg *arg)
{
    return arg->kind == GPUTASK_ARG_BUFFER && arg->mode == GPUTASK_REDUCE;
}

/* Two results would race for an array's elements. */
static bool check_reduced_once(gputask_client *client, const gputask_arg *args, size_t last)
{
    for (size_t i = 0; is_reduced(&args[last]) && i < last; i++) {
        if (!is_reduced(&args[i]) || args[i].buffer.id != args[last].buffer.id)
            continue;
        const struct buffer *buffer = table_find(&client->buffers, args[i].buffer.id);
        if (buffer->layout.rank > 0)
            return error_set(&client->error, GPUTASK_INVALID,
                             "the map already reduces into this array, as '%s'", args[i].name);
    }
    return true;
}

/* The argument's layout if it helps to decide the range, or else NULL. */
static const gputask_layout *range_layout(const gputask_client *client, const gputask_arg *arg,
                                          bool written)
{
    if (arg->kind != GPUTASK_ARG_BUFFER)
        return NULL;

    const struct buffer *buffer = table_find(&client->buffers, arg->buffer.id);
    bool counts = written ? arg->mode == GPUTASK_WRITE || arg->mode == GPUTASK_RW
                          : arg->mode == GPUTASK_READ && buffer->layout.rank > 0;
    return counts && map_operand_name(arg, buffer->layout.type)[0] ? &buffer->layout : NULL;
}

/* Takes the range from the buffers that are written, or from those that are read, and fails if
 * their shapes differ. If there is no such buffer, the range's sizes stay NULL. */
static bool infer_range(gputask_client *client, const gputask_arg *args, size_t count, bool written,
                        struct range *range)
{
    const gputask_layout *first = NULL;
    const char *first_name = NULL;

    for (size_t i = 0; i < count; i++) {
        const gputask_layout *layout = range_layout(client, &args[i], written);

        if (layout && !first) {
            first = layout;
            first_name = args[i].name;
            *range = (struct range){layout->rank, layout->shape};
        } else if (layout && (layout->rank != first->rank ||
                              memcmp(layout->shape, first->shape, sizeof first->shape) != 0)) {
            return error_set(&client->error, GPUTASK_INVALID,
                             "it %s '%s', which is %s, and '%s', which is %s: say what it runs "
                             "over, with `over` or gputask_map_over()",
                             written ? "writes" : "reads", first_name, layout_describe(first).text,
                             args[i].name, layout_describe(layout).text);
        }
    }
    return true;
}

/* If `over` is NULL, the buffers decide the range. If none does, the body runs once. */
static bool encode(gputask_client *client, const struct range *over, const char *body,
                   const gputask_arg *args, size_t count)
{
    Wire__Map message = WIRE__MAP__INIT;
    struct range range = over ? *over : (struct range){0};

    if (!require_pointer(client, body, "the body") ||
        (count > 0 && !require_pointer(client, args, "the list of arguments")) ||
        (range.rank > 0 && !require_pointer(client, range.sizes, "the list of sizes")))
        return false;
    if (count > WIRE_MAX_ACCESSES)
        return error_set(&client->error, GPUTASK_LIMIT, "%zu arguments are past the limit of %d",
                         count, WIRE_MAX_ACCESSES);

    message.operands = client->scratch->wide;
    message.variables = client->scratch->variables;
    for (size_t i = 0; i < count; i++)
        if (!add_operand(client, &message, &args[i]) || !check_reduced_once(client, args, i))
            return blame_argument(client, i, args[i].name);

    if (!over && (!infer_range(client, args, count, true, &range) ||
                  (!range.sizes && !infer_range(client, args, count, false, &range))))
        return false;
    if (range.rank > MAP_MAX_RANK)
        return error_set(&client->error, GPUTASK_LIMIT,
                         "it runs over %" PRIu32 " dimensions, past the limit of %d", range.rank,
                         MAP_MAX_RANK);
    message.n_over = range.rank;
    message.over = (uint64_t *)range.sizes;
    message.id = map_cache_define(client, body, range.rank, args, count);
    return message.id && request(client, WIRE__REQUEST__REQUEST_MAP, &message.base);
}

static gputask_status add_map(gputask_client *client, const struct range *over, const char *body,
                              const gputask_arg *args, size_t count)
{
    if (begin_call(client) && encode(client, over, body, args, count))
        return task_added(client);
    return refuse_task_with(client, "map", args, count);
}

gputask_status gputask_map(gputask_client *client, const char *body, const gputask_arg *args,
                           size_t count)
{
    return add_map(client, NULL, body, args, count);
}

gputask_status gputask_map_over(gputask_client *client, uint32_t rank, const uint64_t *sizes,
                                const char *body, const gputask_arg *args, size_t count)
{
    return add_map(client, &(struct range){rank, sizes}, body, args, count);
}
