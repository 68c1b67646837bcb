/* The requests about named buffers.
 *
 * Opening a buffer that is in memory is answered at once. Any other request first queries the
 * supervisor, which has the file of saved buffers and counts the descriptors of all users. A
 * request that has to wait is kept in its connection, and tried again when what it waits for has
 * happened. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

struct named_request {
    enum { OPEN, REMOVE, LIST } verb;
    uint32_t id;
    bool create, exist_ok, unpublished;
    bool needs_query;
    gputask_layout layout;
    char name[WIRE_MAX_NAME + 1];
};

static void describe(struct connection *connection, const char *name, const gputask_layout *layout,
                     uint64_t origin, bool created)
{
    Wire__Named message = WIRE__NAMED__INIT;
    message.name = (char *)name;
    message.type = layout->type;
    message.n_shape = layout->rank;
    message.shape = (uint64_t *)layout->shape;
    message.created = created;
    message.origin = origin;
    connection_put(connection, WIRE__REPLY__REPLY_NAMED, &message, -1);
}

static void end_request(struct connection *connection)
{
    client_wait(connection->client, WAIT_NOTHING, 0, NULL);
    free(connection->named_request);
    connection->named_request = NULL;
}

/* `error` is NULL for success. */
static void answer(struct connection *connection, const struct error *error)
{
    connection_answer(connection, WIRE__REPLY__REPLY_ANSWER, error);
    end_request(connection);
}

static bool not_found(const char *name, struct error *error)
{
    return error_set(error, GPUTASK_NOT_FOUND, "no buffer is named '%s'", name);
}

static bool layout_matches(const struct named_request *request, const gputask_layout *existing,
                           struct error *error)
{
    if (request->create && !request->exist_ok)
        return error_set(error, GPUTASK_EXISTS, "a buffer named '%s' exists already",
                         request->name);
    return !request->create || layout_equal(&request->layout, existing) ||
           error_set(error, GPUTASK_EXISTS, "buffer '%s' exists as %s, not as %s", request->name,
                     layout_describe(existing).text, layout_describe(&request->layout).text);
}

static bool has_room(const struct named_table *table, const char *name,
                     const gputask_layout *layout, uint32_t most, struct error *error)
{
    uint64_t limit = table->limits[MEMORY_DEVICE];
    bool is_new = !saved_find(&table->saved, name);
    if (named_count(table) == NAMED_REGISTRY_SLOTS ||
        (is_new && saved_count(&table->saved) == NAMED_REGISTRY_SLOTS))
        return error_set(error, GPUTASK_LIMIT, "buffer '%s' is past the limit of %d named buffers",
                         name, NAMED_REGISTRY_SLOTS);
    if (named_count(table) >= MIN(most, named_slots(table)))
        return error_set(error, GPUTASK_LIMIT,
                         "buffer '%s' is past the limit of %u named buffers, which the daemon's "
                         "limit on %s sets; remove some, or raise that limit",
                         name, MIN(most, named_slots(table)),
                         most < named_slots(table) ? "open files" : "file size");
    return !is_new || layout_bytes(layout) <= limit ||
           error_set(error, GPUTASK_NO_MEMORY,
                     "buffer '%s' needs %" PRIu64
                     " bytes of device memory, and the limit is %" PRIu64,
                     name, layout_bytes(layout), limit);
}

static void reply_opened(struct connection *connection, const struct named *named, bool created)
{
    buffer_retain(named->buffer);
    handle_set(&connection->buffers, connection->named_request->id, named->buffer);
    describe(connection, named->name, buffer_layout(named->buffer), named->entry->origin, created);
    end_request(connection);
}

static bool open_existing(struct connection *connection, const struct named *named,
                          struct error *error)
{
    const struct named_request *request = connection->named_request;
    if (!layout_matches(request, buffer_layout(named->buffer), error) ||
        !request_new_id(&connection->buffers, "buffer", request->id, error))
        return false;
    reply_opened(connection, named, false);
    return true;
}

/* The request goes on waiting, until the load has ended. */
static bool open_saved(struct connection *connection, const struct saved_record *saved,
                       uint32_t most, struct error *error)
{
    gputask_layout layout = saved_layout(saved);
    if (!layout_matches(connection->named_request, &layout, error))
        return saved->state != SAVED_CONTENTS && saved->state != SAVED_ZEROS &&
               error_set(error, error->status,
                         "%s; its contents were lost when the daemon ended, so remove it first",
                         error->text);
    return has_room(connection->decoder->named, saved->name, &layout, most, error) &&
           named_load(connection->decoder->named, saved);
}

static bool open_new(struct connection *connection, uint32_t most, struct error *error)
{
    const struct named_request *request = connection->named_request;
    if (!request->create)
        return not_found(request->name, error);
    if (!has_room(connection->decoder->named, request->name, &request->layout, most, error) ||
        !request_new_id(&connection->buffers, "buffer", request->id, error))
        return false;
    struct named *named =
        named_create(connection->decoder->named, request->name, &request->layout, request->id);
    if (request->unpublished) {
        named->creator = connection;
        connection->unpublished = named;
    } else {
        named_publish(named);
    }
    reply_opened(connection, named, true);
    return true;
}

static bool remove_buffer(struct connection *connection, struct named *named, struct error *error)
{
    struct saved_file *file = &connection->decoder->named->saved;
    const char *name = connection->named_request->name;
    if (named ? named->creator != NULL : !saved_find(file, name))
        return not_found(name, error);
    if (!saved_remove(file, name))
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot remove buffer '%s' from %s: %s", name,
                         file->path, strerror(errno));
    if (named)
        named_discard(named);
    answer(connection, NULL);
    return true;
}

static void list_buffers(struct connection *connection)
{
    const struct decoder *decoder = connection->decoder;
    for (size_t i = 0; i < decoder->named->saved.records.count; i++) {
        const struct saved_record *saved = &decoder->named->saved.records.items[i];
        gputask_layout layout = saved_layout(saved);
        if (saved->state != SAVED_FREE && !named_find(decoder->named, saved->name))
            describe(connection, saved->name, &layout, saved->origin, false);
    }
    for (const struct named *named = decoder->named->buffers; named; named = named->hh.next)
        if (!named->creator)
            describe(connection, named->name, buffer_layout(named->buffer), named->entry->origin,
                     false);
    answer(connection, NULL);
}

static bool await_creator(struct connection *connection, const struct connection *creator,
                          struct error *error)
{
    struct buffer *held;
    const struct connection *holder = client_wait_for(connection->client, creator->client, &held);
    if (holder)
        describe_deadlock(connection, holder, held, error);
    return !holder;
}

/* False if the request is refused. Otherwise it has been answered, or goes on waiting. `info` is
 * the supervisor's answer if that has just come, else NULL. */
static bool advance(struct connection *connection, const struct saved_info *info,
                    struct error *error)
{
    struct decoder *decoder = connection->decoder;
    struct named_request *request = connection->named_request;
    struct named *named = named_find(decoder->named, request->name);

    client_wait(connection->client, WAIT_NOTHING, 0, NULL);
    request->needs_query = false;
    if (named && named->load)
        return true;
    if (named && request->verb == OPEN)
        return named->creator ? await_creator(connection, named->creator, error)
                              : open_existing(connection, named, error);
    if (decoder->named->registry && (!info || (request->create && !decoder->queries_to_create))) {
        request->needs_query = decoder->wants_query = true;
        return true;
    }
    if (request->verb == REMOVE)
        return remove_buffer(connection, named, error);
    if (request->verb == LIST) {
        list_buffers(connection);
        return true;
    }
    if (!info)
        return error_set(error, GPUTASK_UNSUPPORTED, "an isolated client has no named buffers");
    const struct saved_record *saved = saved_find(&decoder->named->saved, request->name);
    return saved ? open_saved(connection, saved, info->most_buffers, error)
                 : open_new(connection, info->most_buffers, error);
}

static void try_request(struct connection *connection, const struct saved_info *info)
{
    struct error error;
    if (!advance(connection, info, &error))
        answer(connection, &error);
}

static void close_unused_file(struct decoder *decoder)
{
    if (!decoder->is_querying && !decoder->named->buffers &&
        saved_count(&decoder->named->saved) == 0)
        saved_close(&decoder->named->saved);
}

static void try_all(struct decoder *decoder)
{
    for (struct connection *each = decoder->connections->first; each; each = each->next)
        if (each->named_request)
            try_request(each, NULL);
}

void decoder_answer_query(struct decoder *decoder, const struct saved_info *info)
{
    struct error error;
    bool ok = named_attach(decoder->named, info, &error);
    decoder->is_querying = false;
    for (struct connection *each = decoder->connections->first; each; each = each->next) {
        if (!each->named_request || !each->named_request->needs_query)
            continue;
        if (ok)
            try_request(each, info);
        else
            answer(each, &error);
    }
    close_unused_file(decoder);
}

static void query(struct decoder *decoder)
{
    bool is_needed = false;
    decoder->wants_query = decoder->queries_to_create = false;
    for (const struct connection *each = decoder->connections->first; each; each = each->next) {
        if (each->named_request && each->named_request->needs_query) {
            is_needed = true;
            decoder->queries_to_create |= each->named_request->create;
        }
    }
    if (!is_needed)
        return;
    if (decoder->named->loads == 0 && !saved_is_usable(&decoder->named->saved))
        saved_close(&decoder->named->saved);
    decoder->is_querying = true;
    decoder->named->events.query(decoder->named->events.context, !decoder->named->saved.path,
                                 decoder->queries_to_create);
}

static void advance_load(struct decoder *decoder, struct named *named)
{
    struct error error;
    enum load_result result = load_advance(named->load, &error);
    if (result == LOAD_UNFINISHED)
        return;
    named->load = NULL;
    decoder->named->loads--;
    if (result == LOAD_DONE) {
        named_publish(named);
    } else {
        for (struct connection *each = decoder->connections->first; each; each = each->next)
            if (each->named_request && each->named_request->verb == OPEN &&
                strcmp(each->named_request->name, named->name) == 0)
                answer(each, &error);
        named_discard(named);
    }
    try_all(decoder);
}

void named_advance(struct decoder *decoder)
{
    for (struct named *named = decoder->named->buffers, *next; named && decoder->named->loads > 0;
         named = next) {
        next = named->hh.next;
        if (named->load)
            advance_load(decoder, named);
    }
    if (decoder->wants_query && !decoder->is_querying)
        query(decoder);
}

void named_check_deadlock(struct connection *connection)
{
    const struct named *named =
        named_find(connection->decoder->named, connection->named_request->name);
    if (named && named->creator && connection->named_request->verb == OPEN)
        try_request(connection, NULL);
}

static bool begin(struct connection *connection, struct named_request request, const char *name,
                  struct error *error)
{
    if (connection->named_request)
        return malformed(error, "the last one is not finished");
    /* A name that is too long stays empty, which matches no buffer. */
    if (strlen(name) <= WIRE_MAX_NAME)
        snprintf(request.name, sizeof request.name, "%s", name);
    connection->named_request = memcpy(must(malloc(sizeof request)), &request, sizeof request);
    try_request(connection, NULL);
    return true;
}

bool serve_named_open(struct connection *connection, const void *message, struct error *error)
{
    const Wire__NamedOpen *wire = message;
    struct named_request request = {.verb = OPEN,
                                    .id = wire->id,
                                    .create = wire->create,
                                    .exist_ok = wire->exist_ok,
                                    .unpublished = wire->unpublished};
    if (connection->unpublished)
        return malformed(error, "the last one is not finished");
    if (!*wire->name || strlen(wire->name) > WIRE_MAX_NAME)
        return malformed(error, "a name has 1 to %d bytes", WIRE_MAX_NAME);
    return request_new_id(&connection->buffers, "buffer", wire->id, error) &&
           (!wire->create ||
            layout_init(&request.layout, wire->type, wire->n_shape, wire->shape, error)) &&
           begin(connection, request, wire->name, error);
}

bool serve_named_remove(struct connection *connection, const void *message, struct error *error)
{
    return begin(connection, (struct named_request){.verb = REMOVE},
                 ((const Wire__Text *)message)->text, error);
}

bool serve_named_list(struct connection *connection, const void *message, struct error *error)
{
    return begin(connection, (struct named_request){.verb = LIST}, "", error);
}

bool serve_withdraw(struct connection *connection, const void *message, struct error *error)
{
    if (!connection->named_request)
        return true;
    error_set(error, GPUTASK_INTERRUPTED,
              "a signal interrupted the wait for buffer '%s' to be filled",
              connection->named_request->name);
    answer(connection, error);
    return true;
}

static void finish_creation(struct connection *creator, bool publish)
{
    creator->unpublished->creator = NULL;
    if (publish)
        named_publish(creator->unpublished);
    else
        named_discard(creator->unpublished);
    creator->unpublished = NULL;
    try_all(creator->decoder);
    close_unused_file(creator->decoder);
}

static bool serve_end(struct connection *connection, bool publish, struct error *error)
{
    if (!connection->unpublished)
        return malformed(error, "no buffer is waiting to be published");
    finish_creation(connection, publish);
    return true;
}

bool serve_named_publish(struct connection *connection, const void *message, struct error *error)
{
    return serve_end(connection, true, error);
}

bool serve_named_abandon(struct connection *connection, const void *message, struct error *error)
{
    return serve_end(connection, false, error);
}

/* A buffer that has lost its name meanwhile needs no origin. */
bool serve_named_origin(struct connection *connection, const void *message, struct error *error)
{
    const Wire__NamedOrigin *wire = message;
    const struct buffer *buffer = request_buffer(connection, wire->buffer, error);
    struct named *named = buffer ? named_find(connection->decoder->named, wire->name) : NULL;
    if (named && named->buffer == buffer)
        named->entry->origin = wire->origin;
    return buffer;
}

void named_release(struct connection *connection)
{
    end_request(connection);
    if (connection->unpublished)
        finish_creation(connection, false);
}
