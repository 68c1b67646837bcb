#include "daemon/worker/named.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/types.h"
#include "daemon/worker/replies.h"
#include "daemon/worker/state.h"
#include "daemon/worker/vault.h"

struct named {
    struct worker *worker;
    struct vault_entry *entry;
    struct buffer *buffer;
    struct connection *maker; /* Until it is published. */
    UT_hash_handle hh;
    char name[];
};

struct opening {
    uint32_t id;
    bool create, exist_ok, unpublished;
    gputask_layout layout;
    char name[WIRE_MAX_NAME + 1];
};

static struct named *find(const struct worker *worker, const char *name)
{
    struct named *named;
    HASH_FIND_STR(worker->named, name, named);
    return named;
}

static void keep(const struct worker *worker, const struct vault_entry *entry, uint64_t bytes,
                 int fd)
{
    uint32_t slot = (uint32_t)(entry - (const struct vault_entry *)worker->settings.vault);
    worker->events.keep(worker->events.context,
                        &(struct worker_kept){slot, entry->serial, bytes, fd});
}

void named_housed(void *owner, const struct area *memory)
{
    const struct named *named = owner;
    named->entry->serial++;
    keep(named->worker, named->entry, memory->size, memory->fd);
}

static struct named *add(struct worker *worker, struct vault_entry *entry, uint32_t id)
{
    size_t size = strlen(entry->name) + 1;
    struct named *named = must(calloc(1, sizeof *named + size));
    memcpy(named->name, entry->name, size);
    named->worker = worker;
    named->entry = entry;
    named->buffer = buffer_create(worker->engine, &entry->layout, id);
    buffer_name(named->buffer, named->name, &entry->contents, named);
    HASH_ADD_STR(worker->named, name, named);
    return named;
}

/* Leaves the vault as it is. */
static void let_go(struct named *named)
{
    buffer_unname(named->buffer);
    buffer_release(named->buffer, NULL);
    free(named);
}

static void forget(struct worker *worker, struct named *named)
{
    named->entry->state = ENTRY_FREE;
    keep(worker, named->entry, 0, -1);
    HASH_DEL(worker->named, named);
    let_go(named);
}

/* Takes over `memory`, whose descriptor is -1 if the supervisor has none for the entry's slot. */
static void revive(struct worker *worker, struct vault_entry *entry, struct worker_kept memory)
{
    bool sound = vault_entry_is_sound(entry) && !find(worker, entry->name), used = false;
    int fd = sound && memory.serial == entry->serial ? memory.fd : -1;
    if (sound)
        used = buffer_revive(add(worker, entry, 0)->buffer, fd);
    else if (entry->state != ENTRY_FREE)
        entry->state = ENTRY_FREE;
    if (memory.fd >= 0 && !used)
        keep(worker, entry, 0, -1);
    if (memory.fd != fd)
        close(memory.fd);
}

void worker_restore(struct worker *worker, const struct worker_kept *kept, size_t count)
{
    struct vault_entry *vault = worker->settings.vault;
    struct worker_kept *by_slot = must(malloc(VAULT_SLOTS * sizeof *by_slot));
    for (size_t slot = 0; slot < VAULT_SLOTS; slot++)
        by_slot[slot] = (struct worker_kept){.fd = -1};
    for (size_t i = 0; i < count; i++)
        by_slot[kept[i].slot] = kept[i];
    for (size_t slot = 0; slot < VAULT_SLOTS; slot++)
        revive(worker, &vault[slot], by_slot[slot]);
    free(by_slot);
}

static void describe(struct connection *connection, const struct named *named, bool created)
{
    const gputask_layout *layout = buffer_layout(named->buffer);
    Wire__Named message = WIRE__NAMED__INIT;
    message.name = (char *)named->name;
    message.type = layout->type;
    message.n_shape = layout->rank;
    message.shape = (uint64_t *)layout->shape;
    message.created = created;
    message.origin = named->entry->origin;
    connection_put(connection, WIRE__REPLY__REPLY_NAMED, &message, -1);
}

static bool not_found(const char *name, struct error *error)
{
    return error_set(error, GPUTASK_NOT_FOUND, "no buffer is named '%s'", name);
}

static bool may_open(const struct worker *worker, const struct opening *opening,
                     const struct named *named, struct error *error)
{
    if (!worker->settings.vault)
        return error_set(error, GPUTASK_UNSUPPORTED, "an isolated client has no named buffers");
    if (!opening->create)
        return named || not_found(opening->name, error);
    if (!named && named_count(worker) == VAULT_SLOTS)
        return error_set(error, GPUTASK_LIMIT, "buffer '%s' is past the limit of %d named buffers",
                         opening->name, VAULT_SLOTS);
    if (!named)
        return layout_bytes(&opening->layout) <= worker->settings.limits.memory[MEMORY_DEVICE] ||
               error_set(error, GPUTASK_NO_MEMORY,
                         "buffer '%s' needs %" PRIu64
                         " bytes of device memory, and the limit is %" PRIu64,
                         opening->name, layout_bytes(&opening->layout),
                         worker->settings.limits.memory[MEMORY_DEVICE]);
    if (!opening->exist_ok)
        return error_set(error, GPUTASK_EXISTS, "a buffer named '%s' exists already", named->name);
    return layout_equal(&opening->layout, buffer_layout(named->buffer)) ||
           error_set(error, GPUTASK_EXISTS, "buffer '%s' exists as %s, not as %s", named->name,
                     layout_describe(buffer_layout(named->buffer)).text,
                     layout_describe(&opening->layout).text);
}

static struct named *make(struct connection *connection, const struct opening *opening)
{
    struct worker *worker = connection->worker;
    struct vault_entry *entry =
        must(vault_add(worker->settings.vault, opening->name, &opening->layout));
    struct named *named = add(worker, entry, opening->id);
    if (opening->unpublished) {
        named->maker = connection;
        connection->unpublished = named;
    } else {
        entry->state = ENTRY_PUBLISHED;
    }
    return named;
}

static void end_opening(struct connection *connection)
{
    client_wait(connection->client, WAIT_NOTHING, 0, NULL);
    free(connection->opening);
    connection->opening = NULL;
}

static void await_maker(struct connection *connection, const struct connection *maker)
{
    struct buffer *held;
    const struct connection *holder = client_wait_for(connection->client, maker->client, &held);
    if (!holder)
        return;
    struct error error;
    describe_deadlock(connection, holder, held, &error);
    reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, &error);
    end_opening(connection);
}

/* Answers the connection's open, unless that has to wait. */
static void try_open(struct connection *connection)
{
    struct opening *opening = connection->opening;
    struct named *named = find(connection->worker, opening->name);
    if (named && named->maker) {
        await_maker(connection, named->maker);
        return;
    }
    struct error error;
    if (may_open(connection->worker, opening, named, &error) &&
        request_new_id(&connection->buffers, "buffer", opening->id, &error)) {
        bool created = !named;
        if (created)
            named = make(connection, opening);
        buffer_retain(named->buffer);
        handle_set(&connection->buffers, opening->id, named->buffer);
        describe(connection, named, created);
    } else {
        reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, &error);
    }
    end_opening(connection);
}

bool serve_named_open(struct connection *connection, const void *message, struct error *error)
{
    const Wire__NamedOpen *wire = message;
    struct opening opening = {.id = wire->id,
                              .create = wire->create,
                              .exist_ok = wire->exist_ok,
                              .unpublished = wire->unpublished};
    size_t length = strlen(wire->name);
    if (connection->opening || connection->unpublished)
        return malformed(error, "the last one is not finished");
    if (length == 0 || length > WIRE_MAX_NAME)
        return malformed(error, "a name has 1 to %d bytes", WIRE_MAX_NAME);
    if (!request_new_id(&connection->buffers, "buffer", wire->id, error) ||
        (wire->create &&
         !layout_init(&opening.layout, wire->type, wire->n_shape, wire->shape, error)))
        return false;
    memcpy(opening.name, wire->name, length);
    connection->opening = memcpy(must(malloc(sizeof opening)), &opening, sizeof opening);
    try_open(connection);
    return true;
}

bool serve_withdraw(struct connection *connection, const void *message, struct error *error)
{
    if (!connection->opening)
        return true;
    error_set(error, GPUTASK_INTERRUPTED,
              "a signal interrupted the wait for buffer '%s' to be filled",
              connection->opening->name);
    reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, error);
    end_opening(connection);
    return true;
}

static void conclude(struct connection *maker, bool publish)
{
    maker->unpublished->maker = NULL;
    if (publish)
        maker->unpublished->entry->state = ENTRY_PUBLISHED;
    else
        forget(maker->worker, maker->unpublished);
    maker->unpublished = NULL;
    for (struct connection *other = maker->worker->connections; other; other = other->next)
        if (other->opening)
            try_open(other);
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
    struct named *named = buffer ? find(connection->worker, wire->name) : NULL;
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

bool serve_named_remove(struct connection *connection, const void *message, struct error *error)
{
    const char *name = ((const Wire__Text *)message)->text;
    struct named *named = find(connection->worker, name);
    bool found = named && !named->maker;
    if (found)
        forget(connection->worker, named);
    else
        not_found(name, error);
    reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, found ? NULL : error);
    return true;
}

bool serve_named_list(struct connection *connection, const void *message, struct error *error)
{
    for (const struct named *named = connection->worker->named; named; named = named->hh.next)
        if (!named->maker)
            describe(connection, named, false);
    reply_answer(connection, WIRE__REPLY__REPLY_ANSWER, NULL);
    return true;
}

uint32_t named_count(const struct worker *worker)
{
    return HASH_COUNT(worker->named);
}

void named_free(struct worker *worker)
{
    struct named *named = worker->named;
    HASH_CLEAR(hh, worker->named);
    for (struct named *next; named; named = next) {
        next = named->hh.next;
        let_go(named);
    }
}
