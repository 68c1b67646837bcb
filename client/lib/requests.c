#include "client/lib/requests.h"

#include <errno.h>
#include <stdlib.h>

#include "client/lib/staging.h"
#include "common/util.h"

/* A packed request, or a transfer if the type is WIRE__REQUEST__REQUEST_NONE. */
struct deferred {
    STAILQ_ENTRY(deferred) link;
    Wire__Request type;
    const ProtobufCMessageDescriptor *descriptor;
    struct transfer transfer;
    size_t size;
    unsigned char payload[];
};

static bool is_transfer(const struct deferred *entry)
{
    return entry->type == WIRE__REQUEST__REQUEST_NONE;
}

static size_t packed_size(const ProtobufCMessage *message)
{
    return message ? protobuf_c_message_get_packed_size(message) : 0;
}

static bool end_for_memory(gputask_client *client)
{
    return client_end(client, GPUTASK_NO_MEMORY, "this process has no memory for a request");
}

void requests_flush(gputask_client *client)
{
    enum channel_result result = mailbox_send(&client->page->requests, &client->channel);

    client->congested = result != CHANNEL_OK;
    if (result == CHANNEL_CLOSED || result == CHANNEL_ERROR)
        client->send_errno = errno;
    watch_update(client);
}

static bool put(gputask_client *client, Wire__Request type, const ProtobufCMessage *message,
                size_t bound)
{
    size_t size = channel_put_bounded(&client->channel, type, message, bound);

    if (size == 0)
        return end_for_memory(client);
    if (type < WIRE_FIRST_NOTICE)
        client->counted_bytes += size;
    if (channel_unsent(&client->channel) - client->channel.offered >= client->send_threshold) {
        client->send_threshold = MIN(client->send_threshold * 2, MAX_SEND_THRESHOLD);
        requests_flush(client);
    }
    return true;
}

static struct deferred *deferred_create(gputask_client *client, Wire__Request type, size_t size)
{
    struct deferred *entry = malloc(sizeof *entry + size);

    if (entry)
        *entry = (struct deferred){.type = type, .size = size};
    else
        end_for_memory(client);
    return entry;
}

static void append(gputask_client *client, struct deferred *entry)
{
    STAILQ_INSERT_TAIL(&client->backlog.entries, entry, link);
    client->backlog.last = entry;
    client->backlog.bytes += sizeof *entry + entry->size;
    client->backlog.added++;
}

/* A caller that checks for errors only at the end of its batch may be refused for the same
 * deadlock a million times. One copy of that refusal is enough. */
static bool repeats_a_refusal(const gputask_client *client, const struct deferred *entry)
{
    const struct deferred *last = client->backlog.last;

    return entry->type == WIRE__REQUEST__REQUEST_REFUSE && !backlog_is_empty(client) &&
           last->type == entry->type && last->size == entry->size &&
           memcmp(last->payload, entry->payload, entry->size) == 0;
}

static struct deferred *pack(gputask_client *client, Wire__Request type,
                             const ProtobufCMessage *message)
{
    struct deferred *entry = deferred_create(client, type, packed_size(message));

    if (entry && message) {
        entry->descriptor = message->descriptor;
        protobuf_c_message_pack(message, entry->payload);
    }
    return entry;
}

static bool defer(gputask_client *client, Wire__Request type, const ProtobufCMessage *message)
{
    struct deferred *entry = pack(client, type, message);

    if (!entry)
        return false;
    if (repeats_a_refusal(client, entry))
        free(entry);
    else
        append(client, entry);
    return true;
}

static void drop_definitions(gputask_client *client)
{
    for (struct deferred *entry; (entry = STAILQ_FIRST(&client->move.definitions)); free(entry))
        STAILQ_REMOVE_HEAD(&client->move.definitions, link);
    client->move.is_possible = false;
}

void requests_repeat_definitions(gputask_client *client)
{
    for (struct deferred *entry; (entry = STAILQ_FIRST(&client->move.definitions));) {
        STAILQ_REMOVE_HEAD(&client->move.definitions, link);
        append(client, entry);
    }
    client->move.is_possible = false;
}

/* Keeps a copy of a request that only defines something. After one that does work, the client can
 * no longer move. */
static bool keep_definition(gputask_client *client, Wire__Request type,
                            const ProtobufCMessage *message)
{
    switch (type) {
    case WIRE__REQUEST__REQUEST_BUFFER_CREATE:
    case WIRE__REQUEST__REQUEST_BUFFER_DESTROY:
    case WIRE__REQUEST__REQUEST_MODULE_CREATE:
    case WIRE__REQUEST__REQUEST_MODULE_DESTROY:
    case WIRE__REQUEST__REQUEST_KERNEL_GET:
    case WIRE__REQUEST__REQUEST_LOOP_BEGIN:
    case WIRE__REQUEST__REQUEST_PLAN_BEGIN:
    case WIRE__REQUEST__REQUEST_LABEL:
    case WIRE__REQUEST__REQUEST_PRIORITY:
    case WIRE__REQUEST__REQUEST_TRACE: {
        struct deferred *entry = pack(client, type, message);
        if (entry)
            STAILQ_INSERT_TAIL(&client->move.definitions, entry, link);
        return entry;
    }
    case WIRE__REQUEST__REQUEST_STATS:
    case WIRE__REQUEST__REQUEST_SUBMIT: /* Its batch has no task. */
        return true;
    default:
        drop_definitions(client);
        return true;
    }
}

bool request_bounded(gputask_client *client, Wire__Request type, const ProtobufCMessage *message,
                     size_t bound)
{
    if (client->move.is_possible && !keep_definition(client, type, message))
        return false;
    if (backlog_is_empty(client) && has_credit(client))
        return put(client, type, message, bound);
    return defer(client, type, message);
}

bool request(gputask_client *client, Wire__Request type, const ProtobufCMessage *message)
{
    size_t size = packed_size(message);
    size_t limit =
        WIRE_MAX_FRAME + (type == WIRE__REQUEST__REQUEST_MODULE_CREATE ? WIRE_MAX_MODULE : 0);

    if (size > limit)
        return error_set(&client->error, GPUTASK_LIMIT,
                         "%zu bytes are past the limit of %zu for one request", size, limit);
    return request_bounded(client, type, message, size);
}

bool request_id(gputask_client *client, Wire__Request type, uint64_t id)
{
    Wire__Id message = WIRE__ID__INIT;

    message.id = id;
    return request(client, type, &message.base);
}

struct transfer *request_transfer(gputask_client *client, const struct transfer *transfer)
{
    struct deferred *entry = deferred_create(client, WIRE__REQUEST__REQUEST_NONE, 0);

    if (!entry)
        return NULL;
    drop_definitions(client);
    entry->transfer = *transfer;
    append(client, entry);
    return &entry->transfer;
}

bool request_ahead(gputask_client *client, Wire__Request type, const ProtobufCMessage *message)
{
    return put(client, type, message, packed_size(message));
}

bool notice(gputask_client *client, Wire__Request type, const ProtobufCMessage *message)
{
    if (!request_ahead(client, type, message))
        return false;
    requests_flush(client);
    return true;
}

bool notice_id(gputask_client *client, Wire__Request type, uint64_t id)
{
    Wire__Id message = WIRE__ID__INIT;

    message.id = id;
    return notice(client, type, &message.base);
}

static bool put_deferred(gputask_client *client, const struct deferred *entry)
{
    ProtobufCMessage *message = NULL;

    if (entry->descriptor) {
        message = protobuf_c_message_unpack(entry->descriptor, NULL, entry->size, entry->payload);
        if (!message)
            return end_for_memory(client);
    }
    bool queued = put(client, entry->type, message, entry->size);
    protobuf_c_message_free_unpacked(message, NULL);
    return queued;
}

void backlog_pop(gputask_client *client)
{
    struct deferred *entry = STAILQ_FIRST(&client->backlog.entries);

    STAILQ_REMOVE_HEAD(&client->backlog.entries, link);
    client->backlog.bytes -= sizeof *entry + entry->size;
    client->backlog.removed++;
    free(entry);
}

struct transfer *backlog_next_transfer(gputask_client *client)
{
    while (client->state == CLIENT_LIVE && !backlog_is_empty(client) && has_credit(client)) {
        struct deferred *entry = STAILQ_FIRST(&client->backlog.entries);

        if (is_transfer(entry))
            return &entry->transfer;
        if (!put_deferred(client, entry))
            break;
        backlog_pop(client);
    }
    return NULL;
}

void backlog_drop_transfers(gputask_client *client, const struct batch *batch)
{
    struct deferred *entry;

    STAILQ_FOREACH (entry, &client->backlog.entries, link)
        if (is_transfer(entry) && (!batch || entry->transfer.batch == batch))
            entry->transfer.dropped = GPUTASK_CANCELLED;
}

void requests_free(gputask_client *client)
{
    drop_definitions(client);
    while (!backlog_is_empty(client))
        backlog_pop(client);
}
