/* What the worker asks of named buffers, to take them over, save them and load them. */
#include <unistd.h>

#include "daemon/engine/task/internal.h"

void buffer_name(struct buffer *buffer, const char *name, _Atomic uint32_t *contents, void *owner)
{
    shared_create(&buffer->storage, name, contents, owner);
}

void buffer_unname(struct buffer *buffer)
{
    buffer->storage.shared->contents = NULL;
}

bool buffer_is_named(const struct buffer *buffer)
{
    return buffer->storage.shared;
}

bool buffer_revive(struct buffer *buffer, int fd)
{
    struct storage *storage = &buffer->storage;
    enum contents contents = *storage->shared->contents;
    struct error error;
    /* Any other memory may still be written, by a borrower or by the old worker's last work. */
    bool adopted =
        storage->size > 0 && contents == CONTENTS_WHOLE && storage_adopt(storage, fd, &error);
    if (!adopted && fd >= 0)
        close(fd);
    if (contents == CONTENTS_ZERO)
        return false;
    if (contents == CONTENTS_WHOLE && (adopted || storage->size == 0)) {
        storage->on_device = true;
        return adopted;
    }
    if (contents != CONTENTS_WHOLE)
        error_set(&error, GPUTASK_LOST, "its worker ended before a write to it had succeeded");
    buffer_lose(buffer, error.text);
    return false;
}

void buffer_lose(struct buffer *buffer, const char *why)
{
    buffer->storage.poison =
        failure_create(GPUTASK_LOST, "%s is spoiled: %s, so its contents were lost",
                       buffer_describe(buffer).text, why);
    *buffer->storage.shared->contents = CONTENTS_WRITE_PENDING;
}

void buffer_upload(struct buffer *buffer, uint64_t offset, const void *data, size_t size)
{
    struct client *client = client_create(buffer->engine, NULL);
    add_transfer(client, &(struct transfer){.buffer = buffer,
                                            .upload = true,
                                            .data = data,
                                            .part = {.offset = offset, .size = size}});
    client_close(client);
}

bool buffer_is_in_use(const struct buffer *buffer)
{
    return buffer->accesses > 0 || buffer->node.pins > 0;
}

bool buffer_is_poisoned(const struct buffer *buffer, struct error *why)
{
    const struct failure *poison = buffer->storage.poison;
    if (poison)
        error_set(why, poison->status, "%s", poison->text);
    return poison;
}

device_address buffer_address(const struct buffer *buffer)
{
    return buffer->storage.address;
}
