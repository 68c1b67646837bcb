/* Buffers, and the tasks that copy and fill them on the device. */
#include "client/lib/buffer.h"

#include "client/lib/acquire.h"
#include "client/lib/task.h"
#include "common/types.h"

struct buffer *buffer_use_data(gputask_client *client, gputask_buffer handle, gputask_mode mode)
{
    struct buffer *buffer = buffer_use(client, handle, mode);

    if (!buffer || !buffer_is_token(buffer))
        return buffer;
    error_set(&client->error, GPUTASK_INVALID, "a token has no data");
    return NULL;
}

bool buffer_layout_init(gputask_client *client, gputask_layout *layout, gputask_type type,
                        uint32_t rank, const uint64_t *shape)
{
    return (rank == 0 || require_pointer(client, shape, "the shape")) &&
           layout_init(layout, type, rank, shape, &client->error);
}

bool scalar_bits(gputask_client *client, const gputask_arg *arg, uint64_t *bits)
{
    size_t size = type_size(arg->type);

    if (size == 0)
        return error_set(&client->error, GPUTASK_INVALID, "%d is not the type of a scalar",
                         arg->type);
    *bits = arg->scalar & (UINT64_MAX >> (64 - 8 * size));
    if (arg->type == GPUTASK_BOOL)
        *bits = *bits != 0;
    return true;
}

static bool fill(gputask_client *client, gputask_buffer handle, const void *element)
{
    Wire__Fill message = WIRE__FILL__INIT;
    const struct buffer *buffer = buffer_use_data(client, handle, GPUTASK_WRITE);

    if (!buffer || !require_pointer(client, element, "the element"))
        return false;
    message.buffer = handle_id(handle.id);
    memcpy(&message.element, element, type_size(buffer->layout.type));
    if (buffer->layout.type == GPUTASK_BOOL)
        message.element = message.element != 0;
    return request(client, WIRE__REQUEST__REQUEST_FILL, &message.base);
}

static struct buffer *add(gputask_client *client, const gputask_layout *layout)
{
    Wire__BufferCreate message = WIRE__BUFFER_CREATE__INIT;
    struct buffer *buffer = table_add(&client->buffers, sizeof *buffer, &client->error);

    if (!buffer)
        return NULL;
    buffer->layout = *layout;
    message.id = handle_id(buffer->handle);
    message.type = layout->type;
    message.n_shape = layout->rank;
    message.shape = buffer->layout.shape;
    return request(client, WIRE__REQUEST__REQUEST_BUFFER_CREATE, &message.base) ? buffer : NULL;
}

/* Records a fill with zeros, so that each pass or run finds the buffer as if it were new. The
 * fill uses up the label that was meant for the next task, so that label is sent again. */
static bool record_zeroing(gputask_client *client, struct buffer *buffer)
{
    Wire__Text label = WIRE__TEXT__INIT;

    buffer->made_in = client->recordings + 1;
    label.text = client->label;
    return layout_bytes(&buffer->layout) == 0 ||
           (fill(client, (gputask_buffer){buffer->handle}, &(uint64_t){0}) &&
            (!client->label[0] || request(client, WIRE__REQUEST__REQUEST_LABEL, &label.base)));
}

static bool create(gputask_client *client, gputask_type type, uint32_t rank, const uint64_t *shape,
                   gputask_buffer *handle)
{
    gputask_layout layout;

    if (!require_pointer(client, handle, "the place for its handle") ||
        !buffer_layout_init(client, &layout, type, rank, shape))
        return false;
    struct buffer *buffer = add(client, &layout);
    if (!buffer)
        return false;
    handle->id = buffer->handle;
    return !is_recording(client) || record_zeroing(client, buffer);
}

bool buffer_is_temporary(const gputask_client *client, gputask_buffer handle)
{
    const struct buffer *buffer = table_find(&client->buffers, handle.id);

    return buffer && buffer->made_in > client->recordings;
}

bool buffer_add_source(gputask_client *client, gputask_buffer handle, gputask_buffer *source)
{
    const struct buffer *buffer = table_find(&client->buffers, handle.id);
    const struct buffer *made = add(client, &buffer->layout);

    if (made)
        source->id = made->handle;
    return made && handle_list_add(&client->uploaded, made->handle, &client->error);
}

gputask_status gputask_buffer_create(gputask_client *client, gputask_type type, uint32_t rank,
                                     const uint64_t *shape, gputask_buffer *buffer)
{
    if (buffer)
        *buffer = (gputask_buffer){0};
    return end_call(client, begin_call(client) && create(client, type, rank, shape, buffer),
                    "creating a buffer");
}

gputask_status gputask_token_create(gputask_client *client, gputask_buffer *token)
{
    return gputask_buffer_create(client, GPUTASK_TOKEN, 0, NULL, token);
}

static bool destroy(gputask_client *client, gputask_buffer handle)
{
    struct buffer *buffer = table_require(&client->buffers, handle.id, &client->error);

    if (!buffer || !outside_recording(client))
        return false;
    if (buffer->acquisition != NOT_ACQUIRED && !acquisition_release(client, buffer))
        return false;
    table_remove(&client->buffers, buffer);
    return request_id(client, WIRE__REQUEST__REQUEST_BUFFER_DESTROY, handle_id(handle.id));
}

gputask_status gputask_buffer_destroy(gputask_client *client, gputask_buffer buffer)
{
    return end_call(client, begin_call(client) && destroy(client, buffer), "destroying a buffer");
}

bool buffers_end_body(gputask_client *client)
{
    if (is_recording(client))
        return true;
    client->recordings++;
    while (client->uploaded.count > 0)
        if (!destroy(client, (gputask_buffer){client->uploaded.items[--client->uploaded.count]}))
            return false;
    return true;
}

gputask_status gputask_buffer_layout(gputask_client *client, gputask_buffer buffer,
                                     gputask_layout *layout)
{
    const struct buffer *found = NULL;

    if (client_usable(client) && require_pointer(client, layout, "`layout`"))
        found = table_require(&client->buffers, buffer.id, &client->error);
    if (found)
        *layout = found->layout;
    return status_of(client, found);
}

bool buffer_copy(gputask_client *client, gputask_buffer to_handle, gputask_buffer from_handle)
{
    Wire__Copy message = WIRE__COPY__INIT;

    const struct buffer *to = buffer_use_data(client, to_handle, GPUTASK_WRITE);
    if (!to)
        return blame_argument(client, 0, "to");
    const struct buffer *from = buffer_use_data(client, from_handle, GPUTASK_READ);
    if (!from)
        return blame_argument(client, 1, "from");
    if (to->layout.type != from->layout.type || to->layout.elements != from->layout.elements)
        return error_set(
            &client->error, GPUTASK_INVALID,
            "%s cannot be copied to %s: the type and the number of elements must agree",
            layout_describe(&from->layout).text, layout_describe(&to->layout).text);

    message.to = handle_id(to->handle);
    message.from = handle_id(from->handle);
    return request(client, WIRE__REQUEST__REQUEST_COPY, &message.base);
}

gputask_status gputask_copy(gputask_client *client, gputask_buffer to, gputask_buffer from)
{
    return end_task_call(client, begin_call(client) && buffer_copy(client, to, from), "copy", to);
}

gputask_status gputask_fill(gputask_client *client, gputask_buffer buffer, const void *element)
{
    return end_task_call(client, begin_call(client) && fill(client, buffer, element), "fill",
                         buffer);
}

bool plan_note_use(gputask_client *client, struct buffer *buffer, gputask_mode mode)
{
    struct plan *plan = client->recording;

    plan->touches_named |= buffer->named;
    plan->buffer_count += buffer->used_by != plan->handle;
    buffer->used_by = plan->handle;
    if (mode == GPUTASK_READ || buffer->written_by == plan->handle)
        return true;
    if (!handle_list_add(&plan->written, buffer->handle, &client->error))
        return false;
    buffer->written_by = plan->handle;
    return true;
}
