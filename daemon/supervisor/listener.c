#include "daemon/supervisor/listener.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>
#include <utlist.h>

#include "common/options.h"
#include "common/util.h"
#include "proto/allocator.h"

enum {
    HELLO_TIMEOUT_MS = 5000,
    MAX_AWAITING_HELLO = 1024,
    MAX_CONNECTIONS = 4096,
    ACCEPTS_PER_TURN = 32,
    PAUSE_MS = 20,
};

static bool check_hello(const Wire__Hello *hello, struct error *error)
{
    if (hello->version == 0)
        return error_set(error, GPUTASK_PROTOCOL, "the hello has no version");
    if (hello->version > WIRE_VERSION)
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "the client needs protocol version %u, but gputaskd %s has version %d: "
                         "upgrade and restart the daemon",
                         hello->version, GPUTASK_VERSION, WIRE_VERSION);
    /* The queue still serves the commands that were started before an upgrade. */
    if (hello->version < WIRE_VERSION && !hello->queue && !hello->status)
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "the client has protocol version %u, but gputaskd %s needs version %d: "
                         "upgrade libgputask or the Python package, and start the program again",
                         hello->version, GPUTASK_VERSION, WIRE_VERSION);
    return executor_check(hello->executor, error) && priority_check(hello->priority, error);
}

/* Leaves `*hello` NULL while more has to come. */
static bool take_hello(struct channel *channel, Wire__Hello **hello, struct error *error)
{
    struct frame_header header;

    if (!channel_peek(channel, &header))
        return true;
    if (header.type != WIRE__REQUEST__REQUEST_HELLO)
        return error_set(error, GPUTASK_PROTOCOL, "the first message is not a hello");
    if (header.size > WIRE_MAX_HELLO)
        return error_set(error, GPUTASK_LIMIT, "the hello is past the size limit of %d bytes",
                         WIRE_MAX_HELLO);

    const unsigned char *payload = channel_take(channel, &header);
    if (!payload)
        return true;
    if (channel_untaken(channel) > 0)
        return error_set(error, GPUTASK_PROTOCOL, "a request came before the welcome");
    *hello = wire__hello__unpack(MUST_ALLOCATOR, header.size, payload);
    if (!*hello)
        return error_set(error, GPUTASK_PROTOCOL, "the hello is malformed");
    return check_hello(*hello, error);
}

static void read_hello(struct connection *connection)
{
    struct listener *listener =
        CONTAINER_OF(connection->wait_list, struct listener, awaiting_hello);
    enum channel_result result =
        channel_receive(&connection->channel, sizeof(struct frame_header) + WIRE_MAX_HELLO);
    Wire__Hello *hello = NULL;
    struct error error;

    if (result == CHANNEL_CLOSED || result == CHANNEL_ERROR) {
        connection_close(connection);
    } else if (!take_hello(&connection->channel, &hello, &error)) {
        connection_refuse(connection, &error);
    } else if (hello) {
        channel_shrink(&connection->channel);
        connection->hello = *hello;
        connection->hello.base =
            (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wire__hello__descriptor);
        connection->hello.device = must(strdup(hello->device));
        listener->on_hello(listener, connection);
    }
    wire__hello__free_unpacked(hello, NULL);
}

/* How many connections one user may have, so that most descriptors are left for the others. */
static size_t share_of_files(void)
{
    return MIN(MAX_CONNECTIONS, (size_t)sysconf(_SC_OPEN_MAX) / 4);
}

static void limit_awaiting_hello(const struct listener *listener, const struct user *user)
{
    size_t most = MIN(MAX_AWAITING_HELLO, share_of_files() / 2), count = 0;
    struct connection *connection, *oldest = NULL;

    if (user->connections <= most)
        return;
    DL_FOREACH (listener->awaiting_hello.first, connection)
        if (connection->user == user && count++ == 0)
            oldest = connection;
    if (count > most)
        connection_close(oldest);
}

static struct user *identify(struct listener *listener, int fd, bool *is_admin, struct error *error)
{
    struct identity peer;
    struct user *user = NULL;

    if (!identity_of_peer(&peer, fd))
        error_set(error, GPUTASK_DENIED, "cannot tell who you are: %s", strerror(errno));
    else if (users_allow(listener->users, &peer, error))
        user = users_get(listener->users, &peer);
    else
        log_within(&listener->refusals, LOG_NOTICE, "refused uid %u, who is not allowed", peer.uid);
    *is_admin = users_is_admin(listener->users, &peer);
    identity_free(&peer);
    return user;
}

static bool has_room(const struct user *user, struct error *error)
{
    size_t most = user->uid == geteuid() ? MAX_CONNECTIONS : share_of_files();

    return user->connections < most ||
           error_set(error, GPUTASK_LIMIT, "user %s is at the limit of %zu connections that wait",
                     user->name, most);
}

static void admit(struct listener *listener, int fd)
{
    struct error error;
    bool is_admin;
    struct user *user = identify(listener, fd, &is_admin, &error);

    if (!user || !has_room(user, &error)) {
        socket_refuse(fd, &error);
        return;
    }

    struct connection *connection = connection_open(listener->pause.loop, fd, user);
    if (!connection)
        return;
    connection->is_admin = is_admin;
    listener->accepted++;
    connection_wait(connection, &listener->awaiting_hello);
    /* The hello is usually there already. */
    read_hello(connection);
    limit_awaiting_hello(listener, user);
}

static void on_connections(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, pause);
    uv_poll_start(listener->poll, UV_READABLE, on_connections);
}

static void on_connections(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = poll->data;

    (void)status;
    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(listener, fd);
            continue;
        }
        /* We are out of descriptors, and polling would spin. Leave the clients in the backlog. */
        if (errno != EAGAIN) {
            uv_poll_stop(poll);
            uv_timer_start(&listener->pause, on_pause_over, PAUSE_MS, 0);
        }
        return;
    }
}

static void watch_socket(struct listener *listener, int socket)
{
    listener->socket = socket;
    listener->poll = must(malloc(sizeof *listener->poll));

    int failure = uv_poll_init(listener->pause.loop, listener->poll, socket);
    if (failure)
        errx(EX_OSERR, "cannot watch the socket: %s", uv_strerror(failure));
    listener->poll->data = listener;
    uv_poll_start(listener->poll, UV_READABLE, on_connections);
}

static void on_poll_closed(uv_handle_t *poll)
{
    free(poll);
}

void listener_start(struct listener *listener, uv_loop_t *loop, int socket, struct users *users,
                    hello_handler *on_hello)
{
    *listener = (struct listener){
        .users = users,
        .on_hello = on_hello,
        .awaiting_hello.timeout_ms = HELLO_TIMEOUT_MS,
        .awaiting_hello.timed_out = connection_close,
        .awaiting_hello.readable = read_hello,
    };
    uv_timer_init(loop, &listener->pause);
    watch_socket(listener, socket);
}

void listener_replace(struct listener *listener, int socket)
{
    uv_close((uv_handle_t *)listener->poll, on_poll_closed);
    watch_socket(listener, socket);
}

void listener_stop(struct listener *listener)
{
    wait_list_close(&listener->awaiting_hello, NULL);
    uv_close((uv_handle_t *)listener->poll, on_poll_closed);
    uv_close((uv_handle_t *)&listener->pause, NULL);
}

void listener_refuse_all(int socket, const struct error *reason)
{
    int fd;

    fcntl(socket, F_SETFL, O_NONBLOCK);
    for (int i = 0; i < MAX_CONNECTIONS && (fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         i++)
        socket_refuse(fd, reason);
}
