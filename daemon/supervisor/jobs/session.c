#include "daemon/supervisor/jobs/session.h"

#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/job_state.h"
#include "daemon/supervisor/jobs/queue.h"
#include "daemon/supervisor/jobs/requests.h"
#include "daemon/supervisor/jobs/table.h"

enum {
    MAX_SESSIONS = 2048,
    MAX_FRAME = sizeof(struct frame_header) + QUEUE__LIMIT__LIMIT_REQUEST,
    IO_TIMEOUT_MS = 5000, /* For the rest of a request, or for a reply to be read. */
    LINGER_MS = 1000,
};

uint64_t sessions_limit(void)
{
    return (uint64_t)MIN(MAX_SESSIONS, sysconf(_SC_OPEN_MAX) / 8);
}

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

struct job *session_find(const struct session *session, uint64_t id, struct error *error)
{
    const struct queue *queue = session->owner->queue;
    struct job *job = job_find(queue, id);

    if (!job || !job->is_listed)
        error_set(error, GPUTASK_NOT_FOUND, "there is no job %" PRIu64 "%s", id,
                  id <= queue->last_id ? "; it may have been forgotten, or its retention is over"
                                       : "");
    else if (job->owner != session->owner && !session->is_admin)
        error_set(error, GPUTASK_DENIED, "job %" PRIu64 " belongs to another user", id);
    else
        return job;
    return NULL;
}

void session_reply(struct session *session, uint32_t type, const ProtobufCMessage *message, int fd)
{
    session->awaits = AWAITS_NOTHING;
    uv_timer_stop(&session->timer);
    session->is_broken |= !(fd < 0 ? channel_put(&session->channel, type, message)
                                   : channel_put_with(&session->channel, type, message, fd));
    queue__done__free_unpacked(session->done, NULL);
    session->done = NULL;
}

void session_refuse(struct session *session, const struct error *reason)
{
    Queue__Outcome refusal = QUEUE__OUTCOME__INIT;

    refusal.status = reason->status;
    refusal.message = (char *)reason->text;
    session_reply(session, QUEUE__REPLY__REPLY_REFUSAL, &refusal.base, -1);
}

/* Descriptors that a client leaves unread would count against the daemon. */
static bool has_read_all(const struct session *session)
{
    int unread;

    return ioctl(session->channel.fd, SIOCOUTQ, &unread) == 0 && unread == 0;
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
    }
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void on_timeout(uv_timer_t *timer);

/* It counts against its user for as long as they keep a reply unread, or they could pile up
 * descriptors without bound. */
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

void session_set_patience(struct session *session, uint64_t ms)
{
    uv_timer_start(&session->timer, on_watch_timeout, ms, 0);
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
    if (uv_poll_init(&queue->supervisor->loop, &session->poll, session->channel.fd) < 0) {
        channel_close(&session->channel);
        free(session);
        return;
    }
    uv_timer_init(&queue->supervisor->loop, &session->timer);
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
