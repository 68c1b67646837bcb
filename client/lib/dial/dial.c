/* If a connection closes without a reply, the worker or the daemon was shutting down. Nothing
 * has been asked of it yet, so it is always safe to try again. */
#include "client/lib/dial/dial.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "client/lib/dial/place.h"
#include "client/lib/dial/start.h"
#include "client/lib/replies.h"
#include "common/util.h"

enum { PATIENCE_S = 60, LONGEST_PAUSE_MS = 100, READ_SIZE = 64 << 10 };

/* The steps below fail with GPUTASK_AGAIN where another attempt may succeed. */
struct attempt {
    struct place place;
    uint64_t deadline_ns;
    struct channel *channel;
    struct error *error;
};

static bool try_again(const struct attempt *attempt)
{
    return error_set(attempt->error, GPUTASK_AGAIN, "the daemon at %s has not answered in %d s",
                     attempt->place.path, PATIENCE_S);
}

static bool fail_with_errno(const struct attempt *attempt)
{
    const char *path = attempt->place.path;

    if (errno == EINTR)
        return error_set(attempt->error, GPUTASK_INTERRUPTED, "interrupted while connecting");
    if (errno == ENOENT || errno == ECONNREFUSED)
        return error_set(attempt->error, GPUTASK_UNAVAILABLE,
                         attempt->place.kind == PLACE_SYSTEM
                             ? "the system daemon is installed but not running at %s: %s"
                             : "no daemon is running at %s: %s",
                         path, strerror(errno));
    return error_set(attempt->error, errno == EACCES ? GPUTASK_DENIED : GPUTASK_UNAVAILABLE,
                     "cannot connect to %s: %s", path, strerror(errno));
}

static bool open_channel(const struct attempt *attempt)
{
    const struct place *place = &attempt->place;
    int fd = socket_connect(place->path);

    if (fd < 0 && place->kind == PLACE_PRIVATE && (errno == ENOENT || errno == ECONNREFUSED))
        return start_private_daemon(place->path, attempt->error) && try_again(attempt);
    if (fd < 0)
        return errno == EAGAIN ? try_again(attempt) : fail_with_errno(attempt);
    channel_init(attempt->channel, fd, true);

    uid_t listener = socket_peer(fd).uid;
    return listener == 0 || listener == geteuid() ||
           error_set(attempt->error, GPUTASK_DENIED,
                     "the program listening on %s belongs to uid %u, not to you or root, so "
                     "nothing was sent to it",
                     place->path, listener);
}

static bool send_hello(const struct attempt *attempt, const Wire__Hello *hello)
{
    if (!channel_put(attempt->channel, WIRE__REQUEST__REQUEST_HELLO, &hello->base))
        return error_set(attempt->error, GPUTASK_NO_MEMORY, "this process is out of memory");
    /* A new socket has room. A daemon that has already hung up may have left its reason. */
    return channel_send(attempt->channel) != CHANNEL_ERROR || fail_with_errno(attempt);
}

static bool receive_more(const struct attempt *attempt)
{
    struct pollfd readable = {.fd = attempt->channel->fd, .events = POLLIN};
    uint64_t now = now_ns();

    if (now >= attempt->deadline_ns)
        return try_again(attempt);
    if (poll(&readable, 1, (int)((attempt->deadline_ns - now) / 1000000) + 1) < 0)
        return fail_with_errno(attempt);

    enum channel_result result = channel_receive(attempt->channel, READ_SIZE);
    if (result == CHANNEL_CLOSED)
        return try_again(attempt);
    return result != CHANNEL_ERROR || fail_with_errno(attempt);
}

static bool refuse_reply(const struct attempt *attempt)
{
    return error_set(attempt->error, GPUTASK_PROTOCOL, "what answers at %s is not a gputask daemon",
                     attempt->place.path);
}

static bool take_goodbye(const struct attempt *attempt, const struct frame_header *header)
{
    Wire__Answer *answer =
        wire__answer__unpack(NULL, header->size, channel_take(attempt->channel, header));

    if (answer && answer->status > GPUTASK_INTERRUPTED)
        error_set(attempt->error, reply_status(answer->status), "%s", answer->message);
    else
        refuse_reply(attempt);
    wire__answer__free_unpacked(answer, NULL);
    return false;
}

static bool await_reply(const struct attempt *attempt, uint32_t expected)
{
    struct frame_header header;

    while (!channel_peek(attempt->channel, &header))
        if (!receive_more(attempt))
            return false;
    if ((header.type != expected && header.type != WIRE__REPLY__REPLY_GOODBYE) ||
        header.size > WIRE_MAX_FRAME)
        return refuse_reply(attempt);
    while (!channel_has_payload(attempt->channel, &header))
        if (!receive_more(attempt))
            return false;
    return header.type == expected || take_goodbye(attempt, &header);
}

bool dial(const char *socket, const Wire__Hello *hello, struct channel *channel,
          struct error *error)
{
    struct attempt attempt = {
        .deadline_ns = now_ns() + PATIENCE_S * UINT64_C(1000000000),
        .channel = channel,
        .error = error,
    };
    uint32_t expected = hello->status  ? WIRE__REPLY__REPLY_STATUS
                        : hello->queue ? WIRE__REPLY__REPLY_QUEUE
                                       : WIRE__REPLY__REPLY_WELCOME;

    channel_init(channel, -1, true);
    if (wire__hello__get_packed_size(hello) > WIRE_MAX_HELLO)
        return error_set(error, GPUTASK_LIMIT,
                         "the device's name is past the hello size limit of %d bytes",
                         WIRE_MAX_HELLO);
    if (!place_choose(&attempt.place, socket, error))
        return false;

    for (int pause_ms = 0;; pause_ms = MIN(pause_ms * 2 + 1, LONGEST_PAUSE_MS)) {
        if (open_channel(&attempt) && send_hello(&attempt, hello) &&
            await_reply(&attempt, expected))
            return true;
        channel_close(channel);
        if (error->status != GPUTASK_AGAIN)
            return false;
        if (now_ns() >= attempt.deadline_ns)
            return error_set(error, GPUTASK_UNAVAILABLE, "%s", error->text);
        if (poll(NULL, 0, pause_ms) < 0)
            return fail_with_errno(&attempt);
    }
}
