/* The requests about buffers and their contents. */
#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

bool serve_buffer_create(struct connection *connection, const void *message, struct error *error)
{
    const Wire__BufferCreate *create = message;
    gputask_layout layout;
    if (!request_new_id(&connection->buffers, "buffer", create->id, error) ||
        !layout_init(&layout, create->type, create->n_shape, create->shape, error))
        return false;
    handle_set(&connection->buffers, create->id,
               buffer_create(connection->decoder->engine, &layout, create->id));
    return true;
}

bool serve_buffer_destroy(struct connection *connection, const void *message, struct error *error)
{
    uint64_t id = ((const Wire__Id *)message)->id;
    struct buffer *buffer = request_buffer(connection, id, error);
    if (!buffer)
        return false;
    handle_set(&connection->buffers, id, NULL);
    buffer_release(buffer, connection->client);
    return true;
}

void buffers_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->buffers.count; id++)
        if (connection->buffers.items[id])
            buffer_release(connection->buffers.items[id], NULL);
    free(connection->buffers.items);
}

bool serve_copy(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Copy *copy = message;
    struct buffer *to = request_buffer(connection, copy->to, error);
    struct buffer *from = request_buffer(connection, copy->from, error);
    if (!to || !from)
        return false;
    if (connection->loop_notes)
        loop_note_copy(connection, to, from);
    add_copy(connection->client, to, from);
    return true;
}

bool serve_fill(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Fill *fill = message;
    struct buffer *buffer = request_buffer(connection, fill->buffer, error);
    if (!buffer)
        return false;
    if (connection->loop_notes)
        loop_note_fill(connection, buffer, fill->element);
    add_fill(connection->client, buffer, fill->element);
    return true;
}

bool serve_call(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Call *wire = message;
    if (wire->routine == 0 || wire->routine > ROUTINE_COUNT)
        return malformed(error, "unknown routine %u", wire->routine);
    if (wire->n_buffers == 0 || wire->n_buffers > ROUTINE_MAX_OPERANDS)
        return malformed(error, "%zu buffers", wire->n_buffers);
    if (wire->n_scalars > ROUTINE_MAX_SCALARS)
        return malformed(error, "%zu scalars", wire->n_scalars);
    struct call call = {
        .routine = wire->routine - 1, .flags = wire->flags, .buffer_count = wire->n_buffers};
    for (size_t i = 0; i < wire->n_scalars; i++)
        call.scalars[i] = wire->scalars[i];
    for (size_t i = 0; i < wire->n_buffers; i++)
        if (!(call.buffers[i] = request_buffer(connection, wire->buffers[i], error)))
            return false;
    add_call(connection->client, &call);
    return true;
}

static bool within(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}

static bool check_transfer(const struct connection *connection, const Wire__Transfer *wire,
                           uint64_t total, bool upload, struct error *error)
{
    if (!within(wire->offset, wire->size, total))
        return malformed(error, "it lies outside the buffer");
    if (wire->staged &&
        (wire->size == 0 || !within(wire->staging_offset, wire->size, connection->staging_size)))
        return malformed(error, "it lies outside the staging memory");
    if (!wire->staged && (wire->size > WIRE_MAX_INLINE || wire->more))
        return malformed(error, "it is too long not to be staged");
    if (wire->data.len != (upload && !wire->staged ? wire->size : 0))
        return malformed(error, "its data has the wrong size");
    if (wire->whole && ((!wire->more && wire->offset + wire->size != total) ||
                        (!connection->transfer_buffer && wire->offset != 0)))
        return malformed(error, "it does not cover the buffer");
    return true;
}

void transfer_abort(struct connection *connection, const struct error *cause)
{
    static const struct error unexplained = {GPUTASK_CANCELLED,
                                             "a transfer was broken off before its last part"};
    client_abort_transfer(connection->client, cause ? cause : &unexplained);
    connection->transfer_buffer = NULL;
}

static bool serve_transfer(struct connection *connection, const Wire__Transfer *wire, bool upload,
                           struct error *error)
{
    struct buffer *buffer = request_buffer(connection, wire->buffer, error);
    if (!buffer)
        return false;
    if (connection->transfer_buffer &&
        (connection->transfer_buffer != buffer || connection->transfer_is_upload != upload ||
         !wire->staged || connection->transfer_end != wire->offset)) {
        transfer_abort(connection, NULL);
    }
    if (!check_transfer(connection, wire, layout_bytes(buffer_layout(buffer)), upload, error))
        return false;

    struct part part = {wire->offset, wire->size, wire->staging_offset, wire->id, wire->more};
    if (connection->transfer_buffer)
        add_part(connection->client, &part);
    else
        add_transfer(connection->client, &(struct transfer){buffer, upload, wire->whole,
                                                            wire->staged, wire->data.data, part});
    connection->transfer_buffer = wire->more ? buffer : NULL;
    connection->transfer_is_upload = upload;
    connection->transfer_end = wire->offset + wire->size;
    return true;
}

bool serve_upload(struct connection *connection, const void *message, struct error *error)
{
    return serve_transfer(connection, message, true, error);
}

bool serve_download(struct connection *connection, const void *message, struct error *error)
{
    return serve_transfer(connection, message, false, error);
}

bool serve_staging(struct connection *connection, const void *message, struct error *error)
{
    add_staging(connection->client);
    return true;
}

bool serve_save(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Save *save = message;
    struct buffer *buffer = request_buffer(connection, save->buffer, error);
    if (buffer)
        add_save(connection->client, buffer, save->id);
    return buffer;
}

bool serve_saved(struct connection *connection, const void *message, struct error *error)
{
    client_saved(connection->client);
    return true;
}

bool serve_acquire(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Acquire *acquire = message;
    struct buffer *buffer = request_buffer(connection, acquire->buffer, error);
    if (!buffer)
        return false;
    if (acquire->ticket == 0 || acquire->mode < GPUTASK_READ || acquire->mode > GPUTASK_RW)
        return malformed(error, "no ticket, or an unknown mode");
    if (acquire->on_device && !buffer_is_named(buffer))
        return malformed(error, "only a named buffer can be acquired on the device");
    add_acquire(connection->client, buffer, acquire->mode, acquire->on_device, acquire->ticket);
    return true;
}

bool serve_release(struct connection *connection, const void *message, struct error *error)
{
    struct buffer *buffer = request_buffer(connection, ((const Wire__Id *)message)->id, error);
    return buffer && (client_release(connection->client, buffer) ||
                      malformed(error, "the buffer is not acquired"));
}
