#include "daemon/engine/home.h"

#include <unistd.h>
#include <utlist.h>

#include "daemon/engine/state.h"

enum { RESERVED_FILES = 32 }; /* For clients, host memory and compilers. */

void buffer_name(struct buffer *buffer, const char *name, _Atomic uint32_t *contents, void *owner)
{
    size_t size = strlen(name) + 1;
    struct home *home = must(calloc(1, sizeof *home + size));
    memcpy(home->name, name, size);
    home->buffer = buffer;
    home->contents = contents;
    home->owner = owner;
    home->memory.fd = -1;
    home->memory.size = roundup(buffer->size, buffer->engine->device->shared_grain);
    buffer->footprint = home->memory.size;
    buffer->home = home;
    buffer->named = true;
}

void buffer_unname(struct buffer *buffer)
{
    buffer->home->contents = NULL;
}

bool buffer_is_named(const struct buffer *buffer)
{
    return buffer->named;
}

/* A buffer that has lost its name keeps its descriptor while it is open, so the limit on named
 * buffers does not bound these. A new descriptor has the lowest number that was free. */
static bool leaves_descriptors(int fd, struct error *error)
{
    long most = sysconf(_SC_OPEN_MAX);
    return fd < most - RESERVED_FILES ||
           error_set(error, GPUTASK_LIMIT, "the worker is at its limit of %ld open files", most);
}

static void unmap(struct home *home)
{
    struct device *device = home->buffer->engine->device;
    device->ops->memory_unmap(device, home->block.address, home->memory.size);
    close(home->memory.fd);
    home->memory.fd = -1;
}

bool home_build(struct buffer *buffer, struct error *error)
{
    struct home *home = buffer->home;
    struct engine *engine = buffer->engine;
    bool is_new = home->memory.fd < 0;
    if (!engine->device->ops->memory_share(engine->device, home->memory.size, &home->memory.fd,
                                           &home->block.address, error))
        return false;
    if (is_new && !leaves_descriptors(home->memory.fd, error)) {
        unmap(home);
        return false;
    }
    home->memory.id = ++engine->stamps;
    buffer->device_block = &home->block;
    engine->memory.named += home->memory.size;
    if (is_new && home->contents)
        engine->events->housed(home->owner, &home->memory);
    return true;
}

void home_vacate(struct buffer *buffer)
{
    buffer->engine->memory.named -= buffer->home->memory.size;
    unmap(buffer->home);
}

static void unlist(struct home *home)
{
    DL_DELETE(home->buffer->engine->settling, home);
    home->settling = false;
}

void home_free(struct buffer *buffer)
{
    struct home *home = buffer->home;
    if (home->settling)
        unlist(home);
    free(home);
}

static bool adopt(struct buffer *buffer, int fd, struct error *error)
{
    struct home *home = buffer->home;
    if (fd < 0 || !allowance_claim(buffer->engine, MEMORY_DEVICE, buffer->footprint))
        return error_set(error, GPUTASK_LOST, "its memory went with the worker");
    home->memory.fd = fd;
    if (home_build(buffer, error)) {
        memory_occupy(buffer);
        return true;
    }
    home->memory.fd = -1;
    allowance_refund(buffer->engine, MEMORY_DEVICE, buffer->footprint);
    return false;
}

bool buffer_revive(struct buffer *buffer, int fd)
{
    _Atomic uint32_t *contents = buffer->home->contents;
    struct error error;
    /* Any other memory may still be written, by a borrower or by the old worker's last work. */
    bool adopted = buffer->size > 0 && *contents == CONTENTS_WHOLE && adopt(buffer, fd, &error);
    if (!adopted && fd >= 0)
        close(fd);
    if (*contents == CONTENTS_ZERO)
        return false;
    if (*contents == CONTENTS_WHOLE && (adopted || buffer->size == 0)) {
        buffer->on_device = true;
        return adopted;
    }
    if (*contents != CONTENTS_WHOLE)
        error_set(&error, GPUTASK_LOST, "its worker ended before a write to it had succeeded");
    buffer_lose(buffer, error.text);
    return false;
}

void buffer_lose(struct buffer *buffer, const char *why)
{
    struct error error;
    error_set(&error, GPUTASK_LOST, "%s is spoiled: %s, so its contents were lost",
              buffer_describe(buffer).text, why);
    buffer->spoiled = failure_create(&error);
    *buffer->home->contents = CONTENTS_TORN;
}

void buffer_upload(struct buffer *buffer, uint64_t offset, const void *data, size_t size)
{
    struct client *client = client_create(buffer->engine, NULL, GPUTASK_STREAM);
    client->internal = true;
    add_transfer(client, &(struct transfer){.buffer = buffer,
                                            .upload = true,
                                            .data = data,
                                            .part = {.offset = offset, .size = size}});
    client_flush(client);
    batch_submit(client->open, 0);
    client->open = NULL;
}

bool buffer_is_in_use(const struct buffer *buffer)
{
    return buffer->accesses > 0 || buffer->pins > 0;
}

bool buffer_is_spoiled(const struct buffer *buffer, struct error *why)
{
    if (buffer->spoiled)
        error_set(why, buffer->spoiled->status, "%s", buffer->spoiled->text);
    return buffer->spoiled;
}

device_address buffer_address(const struct buffer *buffer)
{
    return buffer->address;
}

void home_begin_write(struct buffer *buffer)
{
    struct home *home = buffer->home;
    if (home->settling)
        unlist(home);
    else if (home->writers == 0 && home->contents)
        *home->contents = CONTENTS_TORN;
    home->writers++;
}

void home_end_write(struct buffer *buffer)
{
    struct home *home = buffer->home;
    if (--home->writers > 0 || !home->contents)
        return;
    home->settling = true;
    DL_APPEND(buffer->engine->settling, home);
}

static bool is_settled(const struct buffer *buffer)
{
    size_t count;
    const mark *marks = history_before(&buffer->history, GPUTASK_READ, &count);
    for (size_t i = 0; i < count; i++)
        if (marks[i] > buffer->engine->streams.all[mark_stream(marks[i])].reached)
            return false;
    return buffer->on_device || !buffer->on_host;
}

void homes_review(struct engine *engine)
{
    struct home *home, *next;
    DL_FOREACH_SAFE (engine->settling, home, next) {
        const struct buffer *buffer = home->buffer;
        if (!buffer->spoiled && !is_settled(buffer))
            continue;
        if (home->contents && !buffer->spoiled)
            *home->contents = buffer->on_device ? CONTENTS_WHOLE : CONTENTS_ZERO;
        unlist(home);
    }
}
