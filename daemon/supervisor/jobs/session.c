/* A session is a connection that speaks queue.proto. This is what requests need of one. */
#include <inttypes.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum { MAX_SESSIONS = 2048 };

uint64_t sessions_limit(void)
{
    return (uint64_t)MIN(MAX_SESSIONS, sysconf(_SC_OPEN_MAX) / 8);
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
