#include "daemon/worker/server.h"

#include "daemon/worker/named/table.h"

static uint64_t *find_area(const struct connection *connection, uint64_t id)
{
    for (size_t i = 0; i < connection->areas.count; i++)
        if (connection->areas.items[i] == id)
            return &connection->areas.items[i];
    return NULL;
}

/* Sends the area unless the client has it. Returns its id. */
static uint64_t send_area(struct connection *connection, const struct area *area)
{
    if (!area)
        return 0;
    if (!find_area(connection, area->id)) {
        Wire__Area message = WIRE__AREA__INIT;
        message.id = area->id;
        message.size = area->size;
        connection_put(connection, WIRE__REPLY__REPLY_AREA, &message, area->fd);
        VECTOR_PUSH(&connection->areas, area->id);
    }
    return area->id;
}

static void area_gone(void *owner, uint64_t id)
{
    const struct connection_list *list = owner;
    for (struct connection *to = list->first; to; to = to->next) {
        uint64_t *known = find_area(to, id);
        if (!known)
            continue;
        *known = to->areas.items[--to->areas.count];
        Wire__Id message = WIRE__ID__INIT;
        message.id = id;
        connection_put(to, WIRE__REPLY__REPLY_AREA_GONE, &message, -1);
    }
}

static void done(void *owner, const struct completion *completion)
{
    struct connection *connection = owner;
    connection_put_output(connection, true);

    Wire__Done message = WIRE__DONE__INIT;
    message.ticket = completion->ticket;
    message.status = completion->status;
    if (completion->message)
        message.message = (char *)completion->message;
    message.area = send_area(connection, completion->place.area);
    message.offset = completion->place.offset;
    message.shared_id = completion->shared.id;
    message.shared_size = completion->shared.size;
    connection_put(connection, WIRE__REPLY__REPLY_DONE, &message,
                   message.shared_size ? completion->shared.fd : -1);
    /* Now, since other clients' work may come before the next flush. */
    mailbox_post(&connection->page->replies, &connection->channel);
}

static void transferred(void *owner, uint64_t id, bool failed, const void *data, size_t size)
{
    Wire__Transferred message = WIRE__TRANSFERRED__INIT;
    message.id = id;
    message.failed = failed;
    message.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    connection_put(owner, WIRE__REPLY__REPLY_TRANSFERRED, &message, -1);
}

static void staging(void *owner, struct place place, uint64_t size)
{
    struct connection *connection = owner;
    Wire__Staging message = WIRE__STAGING__INIT;
    message.area = send_area(connection, place.area);
    message.offset = place.offset;
    message.size = connection->staging_size = size;
    connection_put(connection, WIRE__REPLY__REPLY_STAGING, &message, -1);
}

static void snapshot(void *owner, uint64_t id, struct place place, uint64_t size)
{
    Wire__Snapshot message = WIRE__SNAPSHOT__INIT;
    message.id = id;
    message.area = send_area(owner, place.area);
    message.offset = place.offset;
    message.size = size;
    connection_put(owner, WIRE__REPLY__REPLY_SNAPSHOT, &message, -1);
}

static void span(void *owner, const gputask_span *timed)
{
    Wire__Span message = WIRE__SPAN__INIT;
    message.name = (char *)timed->name;
    message.stream = timed->stream;
    message.start_ns = timed->start_ns;
    message.end_ns = timed->end_ns;
    connection_put(owner, WIRE__REPLY__REPLY_SPAN, &message, -1);
}

const struct engine_events reply_events = {done,      transferred, staging,         snapshot, span,
                                           area_gone, NULL,        named_allocated, NULL};
