/* Opening a buffer that is in memory is answered at once. Any other request first queries the
 * supervisor, which has the file of saved buffers and counts the descriptors of all users. Requests
 * that have to wait are tried again whenever something that they wait for has happened. */
#include "daemon/worker/named.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/named_table.h"
#include "daemon/worker/replies.h"

struct opening {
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

static void end_opening(struct connection *connection)
{
    client_wait(connection->client, WAIT_NOTHING, 0, NULL);
    free(connection->opening);
    connection->opening = NULL;
}

/* With NULL for success. */
static void answer(struct connection *connection, const struct error *error)
{
    reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, error);
    end_opening(connection);
}

static bool not_found(const char *name, struct error *error)
{
    return error_set(error, GPUTASK_NOT_FOUND, "no buffer is named '%s'", name);
}

static bool suits(const struct opening *opening, const gputask_layout *existing,
                  struct error *error)
{
    if (opening->create && !opening->exist_ok)
        return error_set(error, GPUTASK_EXISTS, "a buffer named '%s' exists already",
                         opening->name);
    return !opening->create || layout_equal(&opening->layout, existing) ||
           error_set(error, GPUTASK_EXISTS, "buffer '%s' exists as %s, not as %s", opening->name,
                     layout_describe(existing).text, layout_describe(&opening->layout).text);
}

static bool has_room(const struct worker *worker, const char *name, const gputask_layout *layout,
                     uint32_t most, struct error *error)
{
    uint64_t limit = worker->settings.limits.memory[MEMORY_DEVICE];
    bool is_new = !saved_find(&worker->saved, name);
    if (named_count(worker) == NAMED_REGISTRY_SLOTS ||
        (is_new && saved_count(&worker->saved) == NAMED_REGISTRY_SLOTS))
        return error_set(error, GPUTASK_LIMIT, "buffer '%s' is past the limit of %d named buffers",
                         name, NAMED_REGISTRY_SLOTS);
    if (named_count(worker) >= MIN(most, named_slots(worker)))
        return error_set(error, GPUTASK_LIMIT,
                         "buffer '%s' is past the limit of %u named buffers, which the daemon's "
                         "limit on %s sets; remove some, or raise that limit",
                         name, MIN(most, named_slots(worker)),
                         most < named_slots(worker) ? "open files" : "file size");
    return !is_new || layout_bytes(layout) <= limit ||
           error_set(error, GPUTASK_NO_MEMORY,
                     "buffer '%s' needs %" PRIu64
                     " bytes of device memory, and the limit is %" PRIu64,
                     name, layout_bytes(layout), limit);
}

static void hand_out(struct connection *connection, const struct named *named, bool created)
{
    buffer_retain(named->buffer);
    handle_set(&connection->buffers, connection->opening->id, named->buffer);
    describe(connection, named->name, buffer_layout(named->buffer), named->entry->origin, created);
    end_opening(connection);
}

static bool open_existing(struct connection *connection, const struct named *named,
                          struct error *error)
{
    const struct opening *opening = connection->opening;
    if (!suits(opening, buffer_layout(named->buffer), error) ||
        !request_new_id(&connection->buffers, "buffer", opening->id, error))
        return false;
    hand_out(connection, named, false);
    return true;
}

/* The request goes on waiting, until the load has ended. */
static bool open_saved(struct connection *connection, const struct saved_record *record,
                       uint32_t most, struct error *error)
{
    gputask_layout layout = saved_layout(record);
    if (!suits(connection->opening, &layout, error))
        return record->state != SAVED_CONTENTS && record->state != SAVED_ZEROS &&
               error_set(error, error->status,
                         "%s; its contents were lost when the daemon ended, so remove it first",
                         error->text);
    return has_room(connection->worker, record->name, &layout, most, error) &&
           named_load(connection->worker, record);
}

static bool open_new(struct connection *connection, uint32_t most, struct error *error)
{
    const struct opening *opening = connection->opening;
    if (!opening->create)
        return not_found(opening->name, error);
    if (!has_room(connection->worker, opening->name, &opening->layout, most, error) ||
        !request_new_id(&connection->buffers, "buffer", opening->id, error))
        return false;
    struct named *named =
        named_make(connection->worker, opening->name, &opening->layout, opening->id);
    if (opening->unpublished) {
        named->maker = connection;
        connection->unpublished = named;
    } else {
        named_publish(named);
    }
    hand_out(connection, named, true);
    return true;
}

static bool remove_buffer(struct connection *connection, struct named *named, struct error *error)
{
    struct saved_file *file = &connection->worker->saved;
    const char *name = connection->opening->name;
    if (named ? named->maker != NULL : !saved_find(file, name))
        return not_found(name, error);
    if (!saved_remove(file, name))
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot remove buffer '%s' from %s: %s", name,
                         file->path, strerror(errno));
    if (named)
        named_forget(named);
    answer(connection, NULL);
    return true;
}

static void list_buffers(struct connection *connection)
{
    const struct worker *worker = connection->worker;
    for (size_t i = 0; i < worker->saved.records.count; i++) {
        const struct saved_record *record = &worker->saved.records.items[i];
        gputask_layout layout = saved_layout(record);
        if (record->state != SAVED_FREE && !named_find(worker, record->name))
            describe(connection, record->name, &layout, record->origin, false);
    }
    for (const struct named *named = worker->named; named; named = named->hh.next)
        if (!named->maker)
            describe(connection, named->name, buffer_layout(named->buffer), named->entry->origin,
                     false);
    answer(connection, NULL);
}

static bool await_maker(struct connection *connection, const struct connection *maker,
                        struct error *error)
{
    struct buffer *held;
    const struct connection *holder = client_wait_for(connection->client, maker->client, &held);
    if (holder)
        describe_deadlock(connection, holder, held, error);
    return !holder;
}

/* False if the request is refused. Otherwise it has been answered, or goes on waiting. `news` is
 * the supervisor's answer if that has just come, else NULL. */
static bool advance(struct connection *connection, const struct worker_saved *news,
                    struct error *error)
{
    struct worker *worker = connection->worker;
    struct opening *opening = connection->opening;
    struct named *named = named_find(worker, opening->name);

    client_wait(connection->client, WAIT_NOTHING, 0, NULL);
    opening->needs_query = false;
    if (named && named->load)
        return true;
    if (named && opening->verb == OPEN)
        return named->maker ? await_maker(connection, named->maker, error)
                            : open_existing(connection, named, error);
    if (worker->settings.vault && (!news || (opening->create && !worker->queries_to_create))) {
        opening->needs_query = worker->wants_query = true;
        return true;
    }
    if (opening->verb == REMOVE)
        return remove_buffer(connection, named, error);
    if (opening->verb == LIST) {
        list_buffers(connection);
        return true;
    }
    if (!news)
        return error_set(error, GPUTASK_UNSUPPORTED, "an isolated client has no named buffers");
    const struct saved_record *record = saved_find(&worker->saved, opening->name);
    return record ? open_saved(connection, record, news->most_buffers, error)
                  : open_new(connection, news->most_buffers, error);
}

static void try_request(struct connection *connection, const struct worker_saved *news)
{
    struct error error;
    if (!advance(connection, news, &error))
        answer(connection, &error);
}

static void close_unused_file(struct worker *worker)
{
    if (!worker->is_querying && !worker->named && saved_count(&worker->saved) == 0)
        saved_close(&worker->saved);
}

static void try_all(struct worker *worker)
{
    for (struct connection *each = worker->connections; each; each = each->next)
        if (each->opening)
            try_request(each, NULL);
}

void worker_queried(struct worker *worker, const struct worker_saved *news)
{
    struct error error;
    bool ok = named_attach(worker, news, &error);
    worker->is_querying = false;
    for (struct connection *each = worker->connections; each; each = each->next) {
        if (!each->opening || !each->opening->needs_query)
            continue;
        if (ok)
            try_request(each, news);
        else
            answer(each, &error);
    }
    close_unused_file(worker);
}

static void query(struct worker *worker)
{
    bool is_needed = false;
    worker->wants_query = worker->queries_to_create = false;
    for (const struct connection *each = worker->connections; each; each = each->next) {
        if (each->opening && each->opening->needs_query) {
            is_needed = true;
            worker->queries_to_create |= each->opening->create;
        }
    }
    if (!is_needed)
        return;
    if (worker->loads == 0 && !saved_is_usable(&worker->saved))
        saved_close(&worker->saved);
    worker->is_querying = true;
    worker->events.query(worker->events.context, !worker->saved.path, worker->queries_to_create);
}

static void review_load(struct named *named)
{
    struct worker *worker = named->worker;
    struct error error;
    enum load_result result = load_advance(named->load, &error);
    if (result == LOAD_UNFINISHED)
        return;
    named->load = NULL;
    worker->loads--;
    if (result == LOAD_DONE) {
        named_publish(named);
    } else {
        for (struct connection *each = worker->connections; each; each = each->next)
            if (each->opening && each->opening->verb == OPEN &&
                strcmp(each->opening->name, named->name) == 0)
                answer(each, &error);
        named_forget(named);
    }
    try_all(worker);
}

void named_review(struct worker *worker)
{
    for (struct named *named = worker->named, *next; named && worker->loads > 0; named = next) {
        next = named->hh.next;
        if (named->load)
            review_load(named);
    }
    if (worker->wants_query && !worker->is_querying)
        query(worker);
}

void named_review_wait(struct connection *connection)
{
    const struct named *named = named_find(connection->worker, connection->opening->name);
    if (named && named->maker && connection->opening->verb == OPEN)
        try_request(connection, NULL);
}

static bool begin(struct connection *connection, struct opening opening, const char *name,
                  struct error *error)
{
    if (connection->opening)
        return malformed(error, "the last one is not finished");
    /* A name that is too long is that of no buffer, and so is an empty one. */
    if (strlen(name) <= WIRE_MAX_NAME)
        snprintf(opening.name, sizeof opening.name, "%s", name);
    connection->opening = memcpy(must(malloc(sizeof opening)), &opening, sizeof opening);
    try_request(connection, NULL);
    return true;
}

bool serve_named_open(struct connection *connection, const void *message, struct error *error)
{
    const Wire__NamedOpen *wire = message;
    struct opening opening = {.verb = OPEN,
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
            layout_init(&opening.layout, wire->type, wire->n_shape, wire->shape, error)) &&
           begin(connection, opening, wire->name, error);
}

bool serve_named_remove(struct connection *connection, const void *message, struct error *error)
{
    return begin(connection, (struct opening){.verb = REMOVE}, ((const Wire__Text *)message)->text,
                 error);
}

bool serve_named_list(struct connection *connection, const void *message, struct error *error)
{
    return begin(connection, (struct opening){.verb = LIST}, "", error);
}

bool serve_withdraw(struct connection *connection, const void *message, struct error *error)
{
    if (!connection->opening)
        return true;
    error_set(error, GPUTASK_INTERRUPTED,
              "a signal interrupted the wait for buffer '%s' to be filled",
              connection->opening->name);
    answer(connection, error);
    return true;
}

static void conclude(struct connection *maker, bool publish)
{
    maker->unpublished->maker = NULL;
    if (publish)
        named_publish(maker->unpublished);
    else
        named_forget(maker->unpublished);
    maker->unpublished = NULL;
    try_all(maker->worker);
    close_unused_file(maker->worker);
}

static bool serve_end(struct connection *connection, bool publish, struct error *error)
{
    if (!connection->unpublished)
        return malformed(error, "no buffer is waiting to be published");
    conclude(connection, publish);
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
    struct named *named = buffer ? named_find(connection->worker, wire->name) : NULL;
    if (named && named->buffer == buffer)
        named->entry->origin = wire->origin;
    return buffer;
}

void named_leave(struct connection *connection)
{
    end_opening(connection);
    if (connection->unpublished)
        conclude(connection, false);
}
