#include "daemon/worker/server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/options.h"
#include "common/sealed.h"
#include "common/util.h"

enum {
    CREDIT_WINDOW = 256 << 10,
    READ_SIZE = 64 << 10,
    /* A client that has this many bytes of replies unread gets no credit and launches nothing. */
    UNREAD_PAUSE = 1 << 20,
    SPIN_US = 10000,
};

static struct server *server_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->list, struct server, connections);
}

static void stop_watching(struct server *server, size_t index)
{
    atomic_store(&server->watched[index]->page->requests.watched, false);
    server->watched[index] = server->watched[--server->watched_count];
}

static size_t find_watched(const struct connection *connection)
{
    const struct server *server = server_of(connection);
    size_t index = 0;
    while (index < server->watched_count && server->watched[index] != connection)
        index++;
    return index;
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handles == 0)
        free(connection);
}

static void say_goodbye(struct connection *connection, const struct error *reason)
{
    struct shared_page *page = connection->page;
    if (page) {
        snprintf(page->goodbye_text, sizeof page->goodbye_text, "%s", reason->text);
        atomic_store(&page->goodbye_status, reason->status);
    }
    connection_answer(connection, WIRE__REPLY__REPLY_GOODBYE, reason);
    if (page)
        mailbox_send(&page->replies, &connection->channel);
    else
        channel_send(&connection->channel);
}

void server_close(struct connection *connection, const struct error *reason)
{
    struct server *server = server_of(connection);
    if (reason) {
        connection_put_output(connection, true);
        say_goodbye(connection, reason);
        client_quarantine_memory(connection->client);
    }
    decoder_release(connection);
    client_drop(connection->client);
    connection_cancel_flush(connection);
    if (find_watched(connection) < server->watched_count)
        stop_watching(server, find_watched(connection));
    DL_DELETE(server->connections.first, connection);
    server->connections.count--;
    server->had_activity = true;

    uv_close((uv_handle_t *)&connection->poll, on_closed);
    uv_close((uv_handle_t *)&connection->time_limit, on_closed);
    channel_close(&connection->channel);
    if (connection->page)
        munmap(connection->page, sizeof *connection->page);
    free(connection->areas.items);
}

void server_close_all(struct server *server, const struct error *reason)
{
    while (server->connections.first)
        server_close(server->connections.first, reason);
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
        if (!decode_request(connection, header.type, payload, header.size, error))
            return false;
        /* Launch between requests, so that the device starts on a long batch before all of it is
         * read, and while its tasks are still in the cache. */
        if (engine_runnable(connection->decoder->engine))
            engine_run(connection->decoder->engine);
    }
    return true;
}

/* False if that closed the connection. */
static bool serve(struct connection *connection)
{
    struct error error;
    server_of(connection)->had_activity = true;
    connection_schedule_flush(connection);
    bool valid = take_frames(connection, &error);
    arena_reset(&connection->decoder->arena);
    if (!valid)
        server_close(connection, &error);
    return valid;
}

static void collect(struct connection *connection)
{
    enum channel_result result = mailbox_collect(&connection->page->requests, &connection->channel);
    if (result == CHANNEL_OK)
        serve(connection);
    else if (result == CHANNEL_ERROR)
        server_close(connection, NULL);
}

void server_poll_mailboxes(struct server *server)
{
    for (size_t i = 0; i < server->watched_count; i++)
        collect(server->watched[i]);
}

static void leave_mailbox(struct server *server, size_t index)
{
    struct connection *connection = server->watched[index];
    stop_watching(server, index);
    collect(connection);
}

void server_leave_mailboxes(struct server *server)
{
    while (server->watched_count)
        leave_mailbox(server, 0);
}

/* A client that has just sent something is likely to send more. */
static void watch_mailbox(struct connection *connection)
{
    struct server *server = server_of(connection);
    if (!connection->spins || find_watched(connection) < server->watched_count)
        return;
    if (server->watched_count == COUNT_OF(server->watched))
        leave_mailbox(server, (size_t)connection->received % server->watched_count);
    server->watched[server->watched_count++] = connection;
    atomic_store(&connection->page->requests.watched, true);
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    connection_schedule_flush(connection);
    if (status == 0 && !(events & UV_READABLE))
        return;
    watch_mailbox(connection);

    /* libuv stops polling on an error, which may come while a last release is still unread. */
    enum channel_result result;
    do {
        result = mailbox_receive(&connection->page->requests, &connection->channel, READ_SIZE);
        if (result == CHANNEL_ERROR && errno == EPROTO) {
            struct error error;
            error_set(&error, GPUTASK_PROTOCOL, "a client may not send descriptors");
            server_close(connection, &error);
            return;
        }
        if (!serve(connection))
            return;
    } while (status != 0 && result == CHANNEL_OK);
    if (status != 0 || result == CHANNEL_CLOSED || result == CHANNEL_ERROR)
        server_close(connection, NULL);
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

/* False if the client is owed credit, but has to wait until tasks have been launched. */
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
    /* The client is out of credit, and its tasks may be waiting for these kernels. */
    if (connection->requester.deferred) {
        programs_admit(connection->decoder->programs, &connection->requester);
        server_of(connection)->had_activity = true;
    }
    /* A transfer holds its buffer until its last part, and whoever holds up this client's other
     * tasks may be waiting for that buffer. */
    if (connection->transfer_buffer)
        put_credit(connection, 1);
    return false;
}

static void flush(struct connection *connection)
{
    struct channel *channel = &connection->channel;
    bool paused = channel_unsent(channel) > UNREAD_PAUSE;
    bool settled = paused || grant_credit(connection);
    enum channel_result result = mailbox_send(&connection->page->replies, channel);
    /* A client that has gone is closed only after reading what it sent last. */
    if (connection->broken || result == CHANNEL_ERROR) {
        struct error error;
        error_set(&error, GPUTASK_LIMIT, "the worker has no room for this client's replies");
        server_close(connection, &error);
        return;
    }
    watch(connection, result == CHANNEL_AGAIN || paused ? UV_READABLE | UV_WRITABLE : UV_READABLE);
    client_pause(connection->client, paused);
    if (settled)
        connection_cancel_flush(connection);
}

void server_flush(struct server *server)
{
    for (struct connection *connection = server->connections.to_flush, *next; connection;
         connection = next) {
        next = connection->next_to_flush;
        flush(connection);
    }
}

void server_trim(struct server *server)
{
    for (struct connection *each = server->connections.first; each; each = each->next) {
        mailbox_settle(&each->page->replies, &each->channel);
        channel_shrink(&each->channel);
        if (!each->spins || each->channel.offered || find_watched(each) < server->watched_count)
            continue;
        mailbox_trim(&each->page->requests);
        mailbox_trim(&each->page->replies);
    }
}

static void on_time_limit(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    struct error error;
    error_set(&error, GPUTASK_TIMEOUT, "the time limit of %" PRIu64 " ms is over",
              connection->time_limit_ms);
    server_close(connection, &error);
}

static bool welcome(struct connection *connection, const Wire__Hello *hello, struct error *error)
{
    struct server *server = server_of(connection);
    if (!executor_check(hello->executor, error) || !priority_check(hello->priority, error))
        return false;
    int page;
    connection->page = sealed_create_mapped("gputask-page", sizeof *connection->page, &page);
    if (!connection->page)
        return error_set(error, GPUTASK_LIMIT, "the worker cannot take another client: %s",
                         strerror(errno));
    client_choose_executor(connection->client, hello->executor);
    client_prioritize(connection->client, hello->priority);
    connection->time_limit_ms = hello->time_limit_ms;
    if (hello->time_limit_ms)
        uv_timer_start(&connection->time_limit, on_time_limit, hello->time_limit_ms, 0);

    Wire__Welcome message = WIRE__WELCOME__INIT;
    message.version = WIRE_VERSION;
    message.device = (char *)server->device_name;
    message.uuid = connection->decoder->device->uuid;
    message.isolated = !connection->decoder->named->registry;
    message.credit = connection->credit = CREDIT_WINDOW;
    /* Spinning pays only while there are cores for it. */
    if (connection->decoder->device->polled && server->connections.count <= server->cores)
        message.spin_us = SPIN_US;
    connection->spins = message.spin_us > 0;
    connection_put(connection, WIRE__REPLY__REPLY_WELCOME, &message, page);
    close(page);
    return true;
}

void server_open(struct server *server, int socket, const Wire__Hello *hello)
{
    struct connection *connection = must(calloc(1, sizeof *connection));
    if (uv_poll_init(server->loop, &connection->poll, socket) != 0) {
        close(socket);
        free(connection);
        return;
    }
    uv_timer_init(server->loop, &connection->time_limit);
    connection->poll.data = connection->time_limit.data = connection;
    connection->open_handles = 2;
    connection->list = &server->connections;
    connection->decoder = server->decoder;
    connection->client = client_create(connection->decoder->engine, connection);
    channel_init(&connection->channel, socket, false);
    DL_APPEND(server->connections.first, connection);
    server->connections.count++;
    server->had_activity = true;

    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    connection->pid = peer.pid;
    struct error error;
    if (!welcome(connection, hello, &error))
        server_close(connection, &error);
}
