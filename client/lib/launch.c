/* Encodes kernel launches. This is the library's hottest path: it allocates nothing, and makes a
 * system call only when enough requests have collected to send.
 *
 * The arguments are packed into one array of values. A buffer's address is known only to the
 * worker, so a separate list says which buffer belongs at which position. */
#include <inttypes.h>
#include <stdio.h>

#include "client/lib/buffer.h"
#include "client/lib/module.h"
#include "client/lib/task.h"
#include "common/types.h"
#include "common/util.h"

enum {
    ADDRESS_SIZE = sizeof(uint64_t),
    GEOMETRY_WORDS = sizeof(gputask_geometry) / sizeof(uint32_t),
    FIELD_OVERHEAD = 6, /* A tag, and a length or a 32-bit number. */
};

/* The message's arrays are the client's scratch. */
struct launch {
    Wire__Launch message;
    size_t struct_position, struct_size; /* Of the last struct; the size is 0 before the first. */
    size_t fields_end;                   /* No address lies at or past this position. */
};

/* Copies `copied` bytes, of which the first `size` count, so that a scalar takes one store. */
static inline bool add_value(gputask_client *client, Wire__Launch *message, uint8_t type,
                             const void *value, uint64_t size, size_t copied)
{
    size_t position = message->values.len;

    if (size > WIRE_MAX_ARGUMENT_BYTES - position)
        return error_set(&client->error, GPUTASK_LIMIT,
                         "the arguments are past the limit of %d bytes", WIRE_MAX_ARGUMENT_BYTES);
    memcpy(message->values.data + position, value, copied);
    message->values.len = position + size;
    message->sizes[message->n_sizes++] = (uint32_t)size | (uint32_t)type
                                                              << WIRE_ARGUMENT_TYPE_SHIFT;
    return true;
}

static bool add_scalar(gputask_client *client, Wire__Launch *message, const gputask_arg *arg)
{
    uint32_t position = (uint32_t)message->values.len;
    uint64_t bits;

    if (!scalar_bits(client, arg, &bits) ||
        !add_value(client, message, arg->type, &bits, type_size(arg->type), sizeof bits))
        return false;
    if (arg->variable && client->recording) {
        message->variables[message->n_variables++] = arg->variable;
        message->variables[message->n_variables++] = arg->type;
        message->variables[message->n_variables++] = position;
    }
    return true;
}

static bool add_struct(gputask_client *client, struct launch *launch, const gputask_arg *arg)
{
    if (arg->extent == 0)
        return error_set(&client->error, GPUTASK_INVALID, "the struct has no size");
    launch->struct_position = launch->message.values.len;
    launch->struct_size = arg->extent;
    return require_pointer(client, arg->bytes, "the struct") &&
           add_value(client, &launch->message, WIRE_ARGUMENT_BYTES, arg->bytes, arg->extent,
                     arg->extent);
}

static bool overlaps_an_address(const Wire__Launch *message, size_t position)
{
    for (size_t i = 2; i < message->n_accesses; i += 3)
        if (message->accesses[i] < position + ADDRESS_SIZE &&
            position < (size_t)message->accesses[i] + ADDRESS_SIZE)
            return true;
    return false;
}

static bool place_field(gputask_client *client, struct launch *launch, const gputask_arg *arg,
                        uint64_t offset, uint32_t *position)
{
    if (launch->struct_size == 0)
        return error_set(&client->error, GPUTASK_INVALID, "a field must follow its struct");
    if (arg->extent > launch->struct_size || launch->struct_size - arg->extent < ADDRESS_SIZE)
        return error_set(&client->error, GPUTASK_INVALID,
                         "an address at offset %" PRIu64
                         " is past the end of a struct of %zu bytes",
                         arg->extent, launch->struct_size);

    *position = (uint32_t)(launch->struct_position + arg->extent);
    if (*position < launch->fields_end && overlaps_an_address(&launch->message, *position))
        return error_set(&client->error, GPUTASK_INVALID,
                         "the address at offset %" PRIu64 " overlaps another field", arg->extent);
    launch->fields_end = MAX(launch->fields_end, *position + ADDRESS_SIZE);
    memcpy(launch->message.values.data + *position, &offset, ADDRESS_SIZE);
    return true;
}

static bool add_access(gputask_client *client, struct launch *launch, const gputask_arg *arg)
{
    Wire__Launch *message = &launch->message;
    uint32_t position = WIRE_NOT_PASSED;
    uint64_t offset = 0;

    if (arg->mode < GPUTASK_READ || arg->mode > GPUTASK_ACCUMULATE)
        return error_set(&client->error, GPUTASK_INVALID,
                         "the mode must be read, write, rw or accumulate; only a map can reduce");
    if (message->n_accesses / 3 == WIRE_MAX_ACCESSES)
        return error_set(&client->error, GPUTASK_LIMIT, "the task is past the limit of %d accesses",
                         WIRE_MAX_ACCESSES);
    const struct buffer *buffer = arg->kind == GPUTASK_ARG_FIELD
                                      ? buffer_use_data(client, arg->buffer, arg->mode)
                                      : buffer_use(client, arg->buffer, arg->mode);
    if (!buffer)
        return false;
    /* As in C, an address may point just past the last element. */
    if (arg->first > buffer->layout.elements)
        return error_set(&client->error, GPUTASK_INVALID,
                         "element %" PRIu64 " is past the end of %s", arg->first,
                         layout_describe(&buffer->layout).text);
    if (arg->first > 0)
        offset = arg->first * type_size(buffer->layout.type);

    if (arg->kind == GPUTASK_ARG_FIELD) {
        if (!place_field(client, launch, arg, offset, &position))
            return false;
    } else if (arg->kind == GPUTASK_ARG_BUFFER && !buffer_is_token(buffer)) {
        position = (uint32_t)message->values.len;
        if (!add_value(client, message, WIRE_ARGUMENT_ADDRESS, &offset, ADDRESS_SIZE, ADDRESS_SIZE))
            return false;
    }
    uint32_t *access = message->accesses + message->n_accesses;
    access[0] = handle_id(buffer->handle);
    access[1] = arg->mode;
    access[2] = position;
    message->n_accesses += 3;
    return true;
}

static bool add_argument(gputask_client *client, struct launch *launch, const gputask_arg *arg)
{
    if (arg->variable && arg->kind != GPUTASK_ARG_SCALAR)
        return error_set(&client->error, GPUTASK_INVALID, "only a scalar can be a variable");

    switch (arg->kind) {
    case GPUTASK_ARG_SCALAR:
        return add_scalar(client, &launch->message, arg);
    case GPUTASK_ARG_STRUCT:
        return add_struct(client, launch, arg);
    case GPUTASK_ARG_BUFFER:
    case GPUTASK_ARG_FIELD:
    case GPUTASK_ARG_ACCESS:
        return add_access(client, launch, arg);
    default:
        return error_set(&client->error, GPUTASK_INVALID, "%d is not a kind of argument",
                         arg->kind);
    }
}

static bool spell_out(gputask_client *client, gputask_geometry geometry, uint32_t *words)
{
    if (geometry.block[0] == 0)
        return error_set(&client->error, GPUTASK_INVALID, "the block has no threads");
    if (geometry.flags & ~(uint32_t)GPUTASK_COOPERATIVE)
        return error_set(&client->error, GPUTASK_INVALID, "%#x has unknown flags", geometry.flags);
    memcpy(words, &geometry, sizeof geometry);
    for (int i = 1; i < 3; i++) {
        words[i] = MAX(geometry.grid[i], 1);
        words[3 + i] = MAX(geometry.block[i], 1);
    }
    return true;
}

static bool encode(gputask_client *client, gputask_kernel kernel, gputask_geometry geometry,
                   const gputask_arg *args, size_t count)
{
    struct scratch *scratch = client->scratch;
    uint32_t words[GEOMETRY_WORDS];
    struct launch launch;
    Wire__Launch *message = &launch.message;

    /* An initializer would clear the whole struct first, which is slow enough to show. */
    message->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wire__launch__descriptor);
    message->kernel = handle_id(kernel.id);
    message->n_geometry = GEOMETRY_WORDS;
    message->geometry = words;
    message->sizes = scratch->sizes;
    message->values.data = scratch->values;
    message->accesses = scratch->accesses;
    message->variables = scratch->variables;
    message->n_sizes = message->values.len = message->n_accesses = message->n_variables = 0;
    launch.struct_position = launch.struct_size = launch.fields_end = 0;

    if (!table_require(&client->kernels, kernel.id, &client->error) ||
        !spell_out(client, geometry, words) ||
        (count > 0 && !require_pointer(client, args, "the list of arguments")))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_argument(client, &launch, &args[i]))
            return blame_argument(client, i, NULL);

    size_t word_count =
        GEOMETRY_WORDS + message->n_sizes + message->n_accesses + message->n_variables;
    size_t bound = (size_t)wire__launch__descriptor.n_fields * FIELD_OVERHEAD +
                   word_count * sizeof(uint32_t) + message->values.len;
    return request_bounded(client, WIRE__REQUEST__REQUEST_LAUNCH, &message->base, bound);
}

static __attribute__((cold, noinline)) gputask_status
refuse_launch(gputask_client *client, gputask_kernel handle, const gputask_arg *args, size_t count)
{
    const struct kernel *kernel = client ? table_find(&client->kernels, handle.id) : NULL;
    char what[sizeof "kernel " + WIRE_MAX_NAME] = "launch";

    if (kernel)
        snprintf(what, sizeof what, "kernel %.*s", WIRE_MAX_NAME, kernel->name);
    return refuse_task_with(client, what, args, count);
}

gputask_status gputask_launch(gputask_client *client, gputask_kernel kernel,
                              gputask_geometry geometry, const gputask_arg *args, size_t count)
{
    if (begin_call(client) && encode(client, kernel, geometry, args, count))
        return task_added(client);
    return refuse_launch(client, kernel, args, count);
}
