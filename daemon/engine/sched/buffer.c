/* A buffer joins a node in the dependencies to storage, and counts who still needs them. */
#include <stdio.h>

#include "common/types.h"
#include "daemon/engine/sched/internal.h"

struct buffer *buffer_create(struct engine *engine, const gputask_layout *layout, uint32_t id)
{
    struct buffer *buffer = must(calloc(1, sizeof *buffer));
    buffer->bound = buffer;
    buffer->owners = 1;
    buffer->engine = engine;
    buffer->serial = next_stamp();
    buffer->id = id;
    buffer->layout = *layout;
    storage_init(&buffer->storage, &engine->device.memory, &buffer->node, layout_bytes(layout));
    return buffer;
}

const gputask_layout *buffer_layout(const struct buffer *buffer)
{
    return &buffer->layout;
}

struct buffer *layout_buffer(const gputask_layout *layout)
{
    return CONTAINER_OF(layout, struct buffer, layout);
}

bool buffer_is_private_to(const struct buffer *buffer, size_t uses)
{
    return !buffer->storage.shared && buffer->accesses <= uses;
}

bool buffer_is_destroyed(const struct buffer *buffer)
{
    return buffer->owners == 0;
}

bool buffer_is_untouched(const struct buffer *buffer)
{
    return !buffer->storage.on_device && !buffer->storage.on_host;
}

struct buffer_text buffer_describe(const struct buffer *buffer)
{
    struct buffer_text out;
    if (buffer->storage.shared)
        snprintf(out.text, sizeof out.text, "buffer '%s'", buffer->storage.shared->name);
    else
        snprintf(out.text, sizeof out.text, "buffer %u (%s)", buffer->id,
                 layout_describe(&buffer->layout).text);
    return out;
}

void buffer_retain(struct buffer *buffer)
{
    buffer->owners++;
}

void buffer_release(struct buffer *buffer, struct client *client)
{
    if (--buffer->owners > 0)
        return;
    /* Other clients' tasks on a named buffer are not this one's to wait for. */
    if (client && !buffer->storage.shared)
        buffer->destroy_batch = batch_retain(client->open);
    buffer_settle(buffer);
}

void buffer_settle(struct buffer *buffer)
{
    struct storage *storage = &buffer->storage;
    struct batch *batch = buffer->destroy_batch;
    bool wanted = buffer->owners > 0 || buffer->accesses > 0;
    if (!wanted && storage->device_block && !storage->leaving)
        storage_dismiss(storage, batch ? &batch->client->pending_free : NULL);
    if (buffer->node.pins > 0)
        return;
    if (storage->leaving)
        storage_vacate(storage);
    if (wanted || buffer->mentions > 0)
        return;

    storage_free(storage);
    history_free(&buffer->node.history);
    free(buffer);
    if (batch)
        batch_release(batch);
}
