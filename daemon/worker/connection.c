#include "daemon/worker/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/sealed.h"
#include "common/util.h"
#include "daemon/worker/replies.h"
#include "daemon/worker/requests.h"
#include "daemon/worker/state.h"

enum {
    CREDIT_WINDOW = 256 << 10,
    READ_SIZE = 64 << 10,
    /* With this much unread, a client gets no credit and launches nothing. Only requests that need
     * no credit can then take it to the second figure, which ends it. */
    UNREAD_PAUSE = 1 << 20,
    UNREAD_LIMIT = 256 << 20,
    SPIN_US = 10000,
};

static void make_due(struct connection *connection)
{
    if (!connection->prev_due)
        DL_APPEND2(connection->worker->due, connection, prev_due, next_due);
}

static void make_not_due(struct connection *connection)
{
    if (connection->prev_due)
        DL_DELETE2(connection->worker->due, connection, prev_due, next_due);
    connection->prev_due = NULL;
}

void connection_put(struct connection *connection, Wire__Reply type, const void *message, int fd)
{
    struct channel *channel = &connection->channel;
    connection->broken |= channel_unsent(channel) > UNREAD_LIMIT ||
                          !(fd < 0 ? channel_put(channel, type, message)
                                   : channel_put_with(channel, type, message, fd));
    make_due(connection);
}

static void stop_watching(struct worker *worker, size_t index)
{
    atomic_store(&worker->watched[index]->page->mailbox.watched, false);
    worker->watched[index] = worker->watched[--worker->watched_count];
}

static size_t find_watched(const struct connection *connection)
{
    const struct worker *worker = connection->worker;
    size_t index = 0;
    while (index < worker->watched_count && worker->watched[index] != connection)
        index++;
    return index;
}

/* A client that has just sent something is likely to send more. */
static void watch_mailbox(struct connection *connection)
{
    struct worker *worker = connection->worker;
    if (!connection->spins || find_watched(connection) < worker->watched_count)
        return;
    if (worker->watched_count == COUNT_OF(worker->watched))
        stop_watching(worker, (size_t)connection->received % worker->watched_count);
    worker->watched[worker->watched_count++] = connection;
    atomic_store(&connection->page->mailbox.watched, true);
}

void mailboxes_leave(struct worker *worker)
{
    while (worker->watched_count)
        stop_watching(worker, 0);
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handles == 0)
        free(connection);
}

static void say_goodbye(struct connection *connection, const struct error *reason)
{
    struct completion_page *page = connection->page;
    if (page) {
        snprintf(page->goodbye_text, sizeof page->goodbye_text, "%s", reason->text);
        atomic_store(&page->goodbye_status, reason->status);
    }
    reply_answer(connection, WIRE__REPLY__REPLY_GOODBYE, reason);
    channel_send(&connection->channel);
}

void connection_close(struct connection *connection, const struct error *reason)
{
    struct worker *worker = connection->worker;
    if (reason) {
        reply_output(connection, true);
        say_goodbye(connection, reason);
        client_condemn_loans(connection->client);
    }
    requests_release(connection);
    client_drop(connection->client);
    make_not_due(connection);
    if (find_watched(connection) < worker->watched_count)
        stop_watching(worker, find_watched(connection));
    DL_DELETE(worker->connections, connection);
    worker->connection_count--;
    worker->stirred = true;

    uv_close((uv_handle_t *)&connection->poll, on_closed);
    uv_close((uv_handle_t *)&connection->time_limit, on_closed);
    channel_close(&connection->channel);
    if (connection->page)
        munmap(connection->page, sizeof *connection->page);
    free(connection->areas.items);
}

static bool take_frames(struct connection *connection, struct error *error)
{
    struct frame_header header;
    while (channel_peek(&connection->channel, &header)) {
        uint32_t most = WIRE_MAX_FRAME;
        if (header.type == WIRE__REQUEST__REQUEST_MODULE_CREATE)
            most += WIRE_MAX_MODULE;
        if (header.size > most)
            return error_set(error, GPUTASK_PROTOCOL, "a frame of %u bytes is past the limit of %u",
                             header.size, most);
        bool counted = header.type < WIRE_FIRST_NOTICE;
        if (counted && connection->received >= connection->credit)
            return error_set(error, GPUTASK_PROTOCOL, "a request was sent without credit");
        const unsigned char *payload = channel_take(&connection->channel, &header);
        if (!payload)
            break;
        connection->received += counted ? sizeof header + header.size : 0;
        if (!request_serve(connection, header.type, payload, header.size, error))
            return false;
        /* The device should not wait for the rest, nor the tasks go cold in the cache. */
        if (engine_runnable(connection->worker->engine))
            engine_run(connection->worker->engine);
    }
    return true;
}

/* False if that closed the connection. */
static bool serve(struct connection *connection)
{
    struct error error;
    connection->worker->stirred = true;
    make_due(connection);
    bool sound = take_frames(connection, &error);
    arena_reset(&connection->worker->arena);
    if (!sound)
        connection_close(connection, &error);
    return sound;
}

void mailboxes_serve(struct worker *worker)
{
    for (size_t i = 0; i < worker->watched_count; i++) {
        struct connection *connection = worker->watched[i];
        if (mailbox_collect(&connection->page->mailbox, &connection->channel))
            serve(connection);
    }
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    make_due(connection);
    if (status == 0 && !(events & UV_READABLE))
        return;
    watch_mailbox(connection);

    /* libuv stops polling on an error, which may come while a last release is still unread. */
    enum channel_result result;
    do {
        result = channel_receive(&connection->channel, READ_SIZE);
        if (result == CHANNEL_ERROR && errno == EPROTO) {
            struct error error;
            error_set(&error, GPUTASK_PROTOCOL, "a client may not send descriptors");
            connection_close(connection, &error);
            return;
        }
        if (!serve(connection))
            return;
    } while (status != 0 && result == CHANNEL_OK);
    if (status != 0 || result == CHANNEL_CLOSED || result == CHANNEL_ERROR)
        connection_close(connection, NULL);
}

static void watch(struct connection *connection, int events)
{
    if (connection->polled_events != events)
        uv_poll_start(&connection->poll, events, on_socket);
    connection->polled_events = events;
}

static void put_credit(struct connection *connection, uint64_t bytes)
{
    Wire__Credit credit = WIRE__CREDIT__INIT;
    credit.limit = connection->credit = connection->received + bytes;
    connection_put(connection, WIRE__REPLY__REPLY_CREDIT, &credit, -1);
}

/* False if it is owed credit that has to wait until tasks have been launched. */
static bool grant_credit(struct connection *connection)
{
    if (connection->received + CREDIT_WINDOW / 2 < connection->credit)
        return true;
    if (client_make_room(connection->client)) {
        put_credit(connection, CREDIT_WINDOW);
        return true;
    }
    if (connection->received < connection->credit)
        return false;
    /* It can send nothing more, and its tasks may be waiting for these kernels. */
    if (connection->asker.held) {
        programs_admit(connection->worker->programs, &connection->asker);
        connection->worker->stirred = true;
    }
    /* A transfer holds its buffer until its last part, and whoever holds up this client's other
     * tasks may be waiting for that buffer. */
    if (connection->parts_of)
        put_credit(connection, 1);
    return false;
}

static void flush(struct connection *connection)
{
    struct channel *channel = &connection->channel;
    bool paused = channel_unsent(channel) > UNREAD_PAUSE;
    bool settled = paused || grant_credit(connection);
    enum channel_result result = channel_unsent(channel) ? channel_send(channel) : CHANNEL_OK;
    /* A client that has gone is closed only after reading what it sent last. */
    if (connection->broken || result == CHANNEL_ERROR) {
        struct error error;
        error_set(&error, GPUTASK_LIMIT, "the worker has no room for this client's replies");
        connection_close(connection, &error);
        return;
    }
    watch(connection, result == CHANNEL_AGAIN || paused ? UV_READABLE | UV_WRITABLE : UV_READABLE);
    client_pause(connection->client, paused);
    if (settled)
        make_not_due(connection);
}

void connections_flush(struct worker *worker)
{
    for (struct connection *connection = worker->due, *next; connection; connection = next) {
        next = connection->next_due;
        flush(connection);
    }
}

static void on_time_limit(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    struct error error;
    error_set(&error, GPUTASK_TIMEOUT, "the time limit of %" PRIu64 " ms is over",
              connection->time_limit_ms);
    connection_close(connection, &error);
}

static bool welcome(struct connection *connection, const Wire__Hello *hello, struct error *error)
{
    struct worker *worker = connection->worker;
    if (hello->executor > GPUTASK_GRAPH)
        return error_set(error, GPUTASK_INVALID, "unknown executor %u", hello->executor);
    if (hello->priority < GPUTASK_LOW || hello->priority > GPUTASK_HIGH)
        return error_set(error, GPUTASK_INVALID, "unknown priority %d", hello->priority);
    int page;
    connection->page = sealed_create_mapped("gputask-page", sizeof *connection->page, &page);
    if (!connection->page)
        return error_set(error, GPUTASK_LIMIT, "the worker cannot take another client: %s",
                         strerror(errno));
    client_prioritize(connection->client, hello->priority);
    connection->time_limit_ms = hello->time_limit_ms;
    if (hello->time_limit_ms)
        uv_timer_start(&connection->time_limit, on_time_limit, hello->time_limit_ms, 0);

    Wire__Welcome message = WIRE__WELCOME__INIT;
    message.version = WIRE_VERSION;
    message.device = (char *)worker->settings.device_name;
    message.uuid = worker->device->uuid;
    message.credit = connection->credit = CREDIT_WINDOW;
    /* Spinning pays only while there are cores for it. */
    if (worker->device->polled && worker->connection_count <= worker->cores)
        message.spin_us = SPIN_US;
    connection->spins = message.spin_us > 0;
    connection_put(connection, WIRE__REPLY__REPLY_WELCOME, &message, page);
    close(page);
    return true;
}

void connection_open(struct worker *worker, int socket, const Wire__Hello *hello)
{
    struct connection *connection = must(calloc(1, sizeof *connection));
    if (uv_poll_init(worker->loop, &connection->poll, socket) != 0) {
        close(socket);
        free(connection);
        return;
    }
    uv_timer_init(worker->loop, &connection->time_limit);
    connection->poll.data = connection->time_limit.data = connection;
    connection->open_handles = 2;
    connection->worker = worker;
    connection->client = client_create(worker->engine, connection, hello->executor);
    channel_init(&connection->channel, socket, false);
    DL_APPEND(worker->connections, connection);
    worker->connection_count++;
    worker->stirred = true;

    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    connection->pid = peer.pid;
    struct error error;
    if (!welcome(connection, hello, &error))
        connection_close(connection, &error);
}
