#include "daemon/engine/buffer.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/types.h"
#include "daemon/engine/state.h"

struct buffer *buffer_create(struct engine *engine, const gputask_layout *layout, uint32_t id)
{
    struct buffer *buffer = must(calloc(1, sizeof *buffer));
    buffer->bound = buffer;
    buffer->owners = 1;
    buffer->engine = engine;
    buffer->serial = ++engine->stamps;
    buffer->size = layout_bytes(layout);
    buffer->footprint = pool_round(buffer->size);
    buffer->on_device = buffer->size == 0;
    buffer->id = id;
    buffer->layout = *layout;
    return buffer;
}

const gputask_layout *buffer_layout(const struct buffer *buffer)
{
    return &buffer->layout;
}

struct buffer_text buffer_describe(const struct buffer *buffer)
{
    struct buffer_text out;
    if (buffer->named)
        snprintf(out.text, sizeof out.text, "buffer '%s'", buffer->home->name);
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
    if (client && !buffer->named)
        buffer->farewell = batch_hold(client->open);
    buffer_settle(buffer);
}

void buffer_settle(struct buffer *buffer)
{
    bool wanted = buffer->owners > 0 || buffer->accesses > 0;
    if (!wanted && buffer->device_block && !buffer->leaving)
        memory_dismiss(buffer);
    if (buffer->pins > 0)
        return;
    if (buffer->leaving)
        memory_vacate(buffer);
    if (wanted || buffer->mentions > 0)
        return;

    if (buffer->host_block)
        host_drop_copy(buffer);
    if (buffer->farewell)
        batch_release(buffer->farewell);
    failure_release(buffer->spoiled);
    history_free(&buffer->history);
    if (buffer->named)
        home_free(buffer);
    free(buffer);
}
