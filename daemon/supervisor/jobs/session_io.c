/* Reads a session's requests and sends its replies, strictly one at a time. */
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum {

    MAX_FRAME = sizeof(struct frame_header) + QUEUE__LIMIT__LIMIT_REQUEST,
    IO_TIMEOUT_MS = 5000, /* For the rest of a request, or for a reply to be read. */
    LINGER_MS = 1000,
};

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct session *session = poll->data;
    uv_close((uv_handle_t *)&session->timer, on_timer_closed);
}

static void drop_submission(struct session *session)
{
    if (session->submission)
        job_forget(session->submission);
    session->submission = NULL;
}

static void session_close(struct session *session)
{
    drop_submission(session);
    DL_DELETE(session->owner->queue->sessions, session);
    session->owner->sessions--;
    queue__done__free_unpacked(session->done, NULL);
    uv_timer_stop(&session->timer);
    uv_close((uv_handle_t *)&session->poll, on_poll_closed);
    channel_close(&session->channel);
}

/* Descriptors that a client leaves unread would count against the daemon. */
static bool has_read_all(const struct session *session)
{
    int unread;

    return ioctl(session->channel.fd, SIOCOUTQ, &unread) == 0 && unread == 0;
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void on_timeout(uv_timer_t *timer);

/* A session stays counted while a reply is unread, or a user could pile up descriptors for ever. */
static void hang_up(struct session *session)
{
    if (has_read_all(session)) {
        session_close(session);
        return;
    }
    drop_submission(session);
    session->awaits = AWAITS_NOTHING;
    shutdown(session->channel.fd, SHUT_RDWR);
    uv_poll_stop(&session->poll);
    uv_timer_start(&session->timer, on_timeout, LINGER_MS, 0);
}

static void on_timeout(uv_timer_t *timer)
{
    hang_up(timer->data);
}

/* Sends what it can and waits for what is next. The session may be gone afterwards. */
static void proceed(struct session *session)
{
    enum channel_result result = channel_send(&session->channel);

    if (session->is_broken || (result != CHANNEL_OK && result != CHANNEL_AGAIN)) {
        hang_up(session);
        return;
    }
    channel_shrink(&session->channel);
    uv_poll_start(&session->poll, result == CHANNEL_OK ? UV_READABLE : UV_WRITABLE, on_ready);
    if (session->awaits != AWAITS_NOTHING)
        return;
    if (result == CHANNEL_OK && channel_untaken(&session->channel) == 0)
        uv_timer_stop(&session->timer);
    else if (!uv_is_active((uv_handle_t *)&session->timer))
        uv_timer_start(&session->timer, on_timeout, IO_TIMEOUT_MS, 0);
}

static void review(struct session *session)
{
    if (session->awaits == AWAITS_NOTHING)
        return;
    requests_review(session);
    if (session->awaits == AWAITS_NOTHING)
        proceed(session);
}

static void on_watch_timeout(uv_timer_t *timer)
{
    struct session *session = timer->data;

    session->state = QUEUE__STATE__STATE_NONE;
    review(session);
}

static void take_request(struct session *session)
{
    struct channel *channel = &session->channel;
    struct frame_header header;

    if (!channel_peek(channel, &header))
        return;

    const unsigned char *payload = channel_take(channel, &header);
    if (header.size > QUEUE__LIMIT__LIMIT_REQUEST || session->awaits != AWAITS_NOTHING ||
        (payload && (channel_untaken(channel) > 0 || !has_read_all(session)))) {
        session->is_broken = true;
    } else if (payload) {
        uv_timer_stop(&session->timer);
        requests_take(session, header.type, payload, header.size);
        if (session->awaits == AWAITS_CHANGE)
            uv_timer_start(&session->timer, on_watch_timeout, session->watch_ms, 0);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct session *session = poll->data;

    session->is_broken |= status < 0;
    if (!session->is_broken && events & UV_READABLE) {
        enum channel_result result = channel_receive(&session->channel, MAX_FRAME);

        if (result == CHANNEL_OK)
            take_request(session);
        else
            session->is_broken = result != CHANNEL_AGAIN;
    }
    proceed(session);
}

void queue_accept(struct queue *queue, struct connection *connection)
{
    struct owner *owner = owner_get(queue, connection->user);
    struct error error;

    if (owner->sessions >= sessions_limit()) {
        error_set(&error, GPUTASK_LIMIT, "past the limit of %" PRIu64 " connections to the queue",
                  sessions_limit());
        connection_refuse(connection, &error);
        return;
    }

    struct session *session = must(malloc(sizeof *session));
    *session = (struct session){
        .owner = owner,
        .pid = connection->pid,
        .is_admin = connection->is_admin,
        .channel = connection->channel,
    };
    channel_init(&connection->channel, -1, false);
    connection_close(connection);
    if (uv_poll_init(&queue->server->loop, &session->poll, session->channel.fd) < 0) {
        channel_close(&session->channel);
        free(session);
        return;
    }
    uv_timer_init(&queue->server->loop, &session->timer);
    session->poll.data = session->timer.data = session;
    DL_APPEND(queue->sessions, session);
    owner->sessions++;
    session_reply(session, WIRE__REPLY__REPLY_QUEUE, NULL, -1);
    proceed(session);
}

void sessions_review(struct queue *queue)
{
    for (struct session *session = queue->sessions, *next; session; session = next) {
        next = session->next;
        review(session);
    }
}

void sessions_close(struct queue *queue)
{
    while (queue->sessions)
        session_close(queue->sessions);
}
