#include "daemon/worker/replies.h"

#include "daemon/worker/named.h"
#include "daemon/worker/state.h"

void reply_answer(struct connection *connection, Wire__Reply type, const struct error *error)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;
    if (error) {
        answer.status = error->status;
        answer.message = (char *)error->text;
    }
    connection_put(connection, type, &answer, -1);
}

static uint64_t *find_area(const struct connection *connection, uint64_t id)
{
    for (size_t i = 0; i < connection->areas.count; i++)
        if (connection->areas.items[i] == id)
            return &connection->areas.items[i];
    return NULL;
}

/* Sends the area unless the client has it. Returns its id. */
static uint64_t introduce(struct connection *connection, const struct area *area)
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
    const struct worker *worker = owner;
    for (struct connection *to = worker->connections; to; to = to->next) {
        uint64_t *known = find_area(to, id);
        if (!known)
            continue;
        *known = to->areas.items[--to->areas.count];
        Wire__Id message = WIRE__ID__INIT;
        message.id = id;
        connection_put(to, WIRE__REPLY__REPLY_AREA_GONE, &message, -1);
    }
}

static bool put_output(void *connection, bool is_error, const char *text, size_t size)
{
    enum { MAX_UNREAD = 64 << 20 };
    Wire__Output message = WIRE__OUTPUT__INIT;
    if (!is_error && channel_unsent(&((struct connection *)connection)->channel) > MAX_UNREAD)
        return false;
    message.is_error = is_error;
    message.text = (ProtobufCBinaryData){size, (uint8_t *)text};
    connection_put(connection, WIRE__REPLY__REPLY_OUTPUT, &message, -1);
    return true;
}

bool reply_output(struct connection *connection, bool all)
{
    struct output *output = connection->asker.output;
    return output && output_read(output, all, put_output, connection);
}

static void done(void *owner, const struct completion *completion)
{
    struct connection *connection = owner;
    struct completion_page *page = connection->page;
    uint64_t awaited = completion->ticket;
    /* A client whose kernels print must read its messages before its wait returns. */
    bool prints = reply_output(connection, true);
    if (completion->status == GPUTASK_OK && !completion->has_replies && !prints &&
        atomic_compare_exchange_strong(&page->awaited, &awaited, 0))
        return;

    Wire__Done message = WIRE__DONE__INIT;
    message.ticket = completion->ticket;
    message.status = completion->status;
    if (completion->message)
        message.message = (char *)completion->message;
    message.area = introduce(connection, completion->place.area);
    message.offset = completion->place.offset;
    message.shared_id = completion->shared.id;
    message.shared_size = completion->shared.size;
    connection_put(connection, WIRE__REPLY__REPLY_DONE, &message,
                   message.shared_size ? completion->shared.fd : -1);

    /* A client that is told to stop spinning before the message is there would fall asleep. */
    if (atomic_load(&page->awaited) == completion->ticket)
        channel_send(&connection->channel);
    atomic_store(&page->last_message, completion->ticket);
    awaited = completion->ticket;
    atomic_compare_exchange_strong(&page->awaited, &awaited, PAGE_MESSAGE);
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
    message.area = introduce(connection, place.area);
    message.offset = place.offset;
    message.size = connection->staging_size = size;
    connection_put(connection, WIRE__REPLY__REPLY_STAGING, &message, -1);
}

static void snapshot(void *owner, uint64_t id, struct place place, uint64_t size)
{
    Wire__Snapshot message = WIRE__SNAPSHOT__INIT;
    message.id = id;
    message.area = introduce(owner, place.area);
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

static void need(void *owner, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    const struct worker *worker = owner;
    worker->events.need(worker->events.context, kind, bytes, gathered);
}

const struct engine_events reply_events = {done, transferred, staging, snapshot,
                                           span, area_gone,   need,    named_housed};
