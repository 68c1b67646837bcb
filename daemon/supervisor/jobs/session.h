/* A connection that speaks queue.proto. A request is read only once the last reply has gone. */
#ifndef SUPERVISOR_JOBS_SESSION_H
#define SUPERVISOR_JOBS_SESSION_H

#include "daemon/supervisor/jobs/state.h"

enum awaited { AWAITS_NOTHING, AWAITS_COMMIT, AWAITS_CHANGE };

struct session {
    struct owner *owner;
    pid_t pid;
    bool is_admin;
    bool is_rescuing;
    struct job *submission; /* Not listed yet. It goes with the session. */

    /* What the reply to the current request waits for, and what it will hold. */
    enum awaited awaits;
    uint64_t commit;
    uint64_t id; /* Of a job, or 0 for a DONE with `count`. */
    uint64_t count;
    Queue__Done *done;  /* If not NULL, it is sent in place of `count`. */
    Queue__State state; /* AWAITS_CHANGE ends when the job leaves this state, */
    uint64_t watch_ms;  /* or after this long. */

    struct channel channel;
    bool is_broken;
    uv_poll_t poll;
    uv_timer_t timer;
    struct session *prev, *next;
};

/* How many one user may have. */
uint64_t sessions_limit(void);
/* Sends the replies that are due after a commit. */
void sessions_review(struct queue *queue);
void sessions_close(struct queue *queue);

/* A listed job that the session may see and end, or NULL. */
struct job *session_find(const struct session *session, uint64_t id, struct error *error);

/* Each request gets one of these, at once or later. `fd` is lent, or -1. */
void session_reply(struct session *session, uint32_t type, const ProtobufCMessage *message, int fd);
void session_refuse(struct session *session, const struct error *reason);

#endif
