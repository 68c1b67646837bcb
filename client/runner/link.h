/* A connection to the daemon's queue. */
#ifndef RUNNER_LINK_H
#define RUNNER_LINK_H

#include "client/job/failure.h"
#include "common/must.h"
#include "proto/channel.h"
#include "proto/queue.pb-c.h"

/* Set `socket`, and zero the rest. It connects when it is first used, and again once closed. */
struct link {
    const char *socket; /* Or NULL for the default. */
    bool is_open;
    struct channel channel;
    ProtobufCMessage *reply;
};

/* Each returns a reply that lasts until the link's next request or link_close(), or NULL. A lost
 * connection is GPUTASK_UNAVAILABLE. */
const Queue__Job *link_ask_job(struct link *link, Queue__Request type,
                               const ProtobufCMessage *request, struct failure *failure);
const Queue__Jobs *link_list(struct link *link, const Queue__Selection *selection,
                             struct failure *failure);
const Queue__Done *link_ask_done(struct link *link, Queue__Request type,
                                 const ProtobufCMessage *request, struct failure *failure);
/* The job once it is no longer in `state`, or after that time. */
const Queue__Job *link_watch(struct link *link, uint64_t id, Queue__State state,
                             uint32_t patience_ms, struct failure *failure);
/* The job once it has reached `state` or a later one. Shows its progress on a terminal. */
const Queue__Job *link_await(struct link *link, uint64_t id, Queue__State state,
                             struct failure *failure);

/* The file that came with the last reply, now the caller's, or -1. */
int link_take_file(struct link *link);
/* Returns a descriptor, or -1. */
int link_open_file(struct link *link, uint64_t id, bool log, struct failure *failure);
/* Tells the daemon that the user now has the log of a job that has ended, or else its result, so
 * that its retention may begin. If that fails, the job is only kept for longer. */
void link_confirm_fetch(struct link *link, uint64_t id, bool log);
void link_close(struct link *link);

#endif
