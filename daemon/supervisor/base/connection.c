#include "daemon/supervisor/base/connection.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "common/must.h"
#include "proto/socket.h"

enum { REPLY_TIMEOUT_MS = 5000, MAX_SLOW_REPLIES = 16 };

struct connection *connection_open(uv_loop_t *loop, int fd, struct user *user)
{
    struct connection *connection = must(calloc(1, sizeof *connection));

    if (uv_poll_init(loop, &connection->poll, fd) < 0) {
        close(fd);
        free(connection);
        return NULL;
    }
    uv_timer_init(loop, &connection->timer);
    connection->poll.data = connection->timer.data = connection;
    channel_init(&connection->channel, fd, false);
    connection->pid = socket_peer(fd).pid;
    connection->user = user;
    user->connections++;
    return connection;
}

static void leave_wait_list(struct connection *connection)
{
    if (connection->wait_list) {
        DL_DELETE(connection->wait_list->first, connection);
        connection->wait_list->count--;
        connection->wait_list = NULL;
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;

    (void)events;
    if (status == 0 && connection->wait_list->readable)
        connection->wait_list->readable(connection);
    else
        connection_close(connection);
}

static void on_timeout(uv_timer_t *timer)
{
    struct connection *connection = timer->data;

    if (connection->wait_list)
        connection->wait_list->timed_out(connection);
    else
        connection_close(connection);
}

void connection_wait(struct connection *connection, struct wait_list *wait_list)
{
    leave_wait_list(connection);
    DL_APPEND(wait_list->first, connection);
    wait_list->count++;
    connection->wait_list = wait_list;
    uv_poll_start(&connection->poll, UV_READABLE, on_readable);
    uv_timer_start(&connection->timer, on_timeout, wait_list->timeout_ms, 0);
}

static void on_writable(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;

    (void)events;
    if (status < 0 || channel_send(&connection->channel) != CHANNEL_AGAIN)
        connection_close(connection);
}

void connection_reply(struct connection *connection, uint32_t type, const ProtobufCMessage *message)
{
    channel_put(&connection->channel, type, message);
    if (channel_send(&connection->channel) != CHANNEL_AGAIN ||
        connection->user->replies == MAX_SLOW_REPLIES) {
        connection_close(connection);
        return;
    }
    connection->is_replying = true;
    connection->user->replies++;
    leave_wait_list(connection);
    uv_poll_start(&connection->poll, UV_WRITABLE, on_writable);
    uv_timer_start(&connection->timer, on_timeout, REPLY_TIMEOUT_MS, 0);
}

static Wire__Answer answer_of(const struct error *reason)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;

    answer.status = reason->status;
    answer.message = (char *)reason->text;
    return answer;
}

void connection_refuse(struct connection *connection, const struct error *reason)
{
    Wire__Answer answer = answer_of(reason);

    connection_reply(connection, WIRE__REPLY__REPLY_GOODBYE, &answer.base);
}

void socket_refuse(int fd, const struct error *reason)
{
    Wire__Answer answer = answer_of(reason);
    struct channel channel;

    channel_init(&channel, fd, false);
    channel_put(&channel, WIRE__REPLY__REPLY_GOODBYE, &answer.base);
    channel_send(&channel);
    channel_close(&channel);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct connection *connection = poll->data;
    uv_close((uv_handle_t *)&connection->timer, on_timer_closed);
}

void connection_close(struct connection *connection)
{
    leave_wait_list(connection);
    uv_timer_stop(&connection->timer);
    uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    channel_close(&connection->channel);
    free(connection->hello.device);
    connection->user->connections--;
    connection->user->replies -= connection->is_replying;
}

void wait_list_close(struct wait_list *wait_list, const struct error *reason)
{
    while (wait_list->first) {
        if (reason)
            connection_refuse(wait_list->first, reason);
        else
            connection_close(wait_list->first);
    }
}
