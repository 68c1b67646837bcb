#include "client/lib/origin.h"

#include "client/lib/acquire.h"
#include "client/lib/wait.h"
#include "common/types.h"
#include "common/util.h"

/* The finalizer of SplitMix64: one to one, and 0 for 0. */
static uint64_t mix(uint64_t word)
{
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

/* Zeros give 0, which is the origin of a buffer that was made without data. Digests are stored with
 * named buffers, so this function must not change. */
static uint64_t digest(const gputask_layout *layout, const unsigned char *data)
{
    uint64_t size = layout_bytes(layout), sum = 0;

    for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        if (size - at >= sizeof word)
            memcpy(&word, data + at, sizeof word);
        else
            memcpy(&word, data + at, size - at);
        if (layout->type == GPUTASK_BOOL)
            bools_copy(&word, &word, sizeof word);
        sum += mix(mix(word) * (at + 1));
    }
    return sum;
}

static bool send_origin(gputask_client *client, const struct buffer *buffer, const char *name,
                        uint64_t origin)
{
    Wire__NamedOrigin message = WIRE__NAMED_ORIGIN__INIT;

    message.buffer = handle_id(buffer->handle);
    message.name = (char *)name;
    message.origin = origin;
    return notice(client, WIRE__REQUEST__REQUEST_NAMED_ORIGIN, &message.base) &&
           requests_deliver(client);
}

bool origin_set(gputask_client *client, const struct buffer *buffer, const char *name,
                const void *data)
{
    return send_origin(client, buffer, name, digest(&buffer->layout, data));
}

bool origin_check(gputask_client *client, struct buffer *buffer, const char *name, uint64_t origin,
                  const void *data)
{
    uint64_t wanted = digest(&buffer->layout, data);
    void *contents;

    if (wanted == origin)
        return true;
    if (!acquire_to_read(client, buffer, &contents))
        return false;

    bool holds_it = digest(&buffer->layout, contents) == wanted;
    if (!acquisition_release(client, buffer))
        return false;
    if (holds_it)
        return send_origin(client, buffer, name, wanted);
    return error_set(&client->error, GPUTASK_EXISTS,
                     "a buffer named '%s' exists already, and was made from other data. For the "
                     "new data, replace its contents with `gputask buffers put`, or remove it with "
                     "`gputask buffers rm`. For the old, ask for it by its name alone",
                     name);
}
