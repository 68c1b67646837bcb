#include "client/runner/link.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "client/job/text.h"
#include "client/lib/dial/dial.h"
#include "client/runner/terminal.h"
#include "common/util.h"
#include "proto/allocator.h"

enum {
    WATCH_MS = 30000,
    PROGRESS_MS = 1000,
    SILENCE_S = 120, /* Beyond the longest watch, and beyond a sync to a busy disk. */
    READ_SIZE = 256 << 10,
};

static void drop_reply(struct link *link)
{
    protobuf_c_message_free_unpacked(link->reply, NULL);
    link->reply = NULL;
}

void link_close(struct link *link)
{
    drop_reply(link);
    if (link->is_open)
        channel_close(&link->channel);
    link->is_open = false;
}

static bool connect_once(struct link *link, struct failure *failure)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    struct frame_header header = {0};
    struct error error;

    if (link->is_open)
        return true;
    hello.version = WIRE_VERSION;
    hello.queue = true;
    if (!dial(link->socket, &hello, &link->channel, &error))
        return fail_status(failure, error.status, error.text);
    channel_peek(&link->channel, &header);
    channel_take(&link->channel, &header);
    return link->is_open = true;
}

/* Waits until the channel may be able to do more of what gave `result`. */
static bool wait_for_socket(struct link *link, enum channel_result result, short event,
                            struct failure *failure)
{
    struct pollfd ready = {.fd = link->channel.fd, .events = event};

    if (result == CHANNEL_OK)
        return true;
    if (result != CHANNEL_AGAIN)
        return fail_status(failure, GPUTASK_UNAVAILABLE, "the daemon has gone");
    if (poll(&ready, 1, SILENCE_S * 1000) == 0)
        return fail_status(failure, GPUTASK_UNAVAILABLE, "the daemon does not answer");
    return !interrupted(failure);
}

static const unsigned char *exchange(struct link *link, Queue__Request type,
                                     const ProtobufCMessage *request, struct frame_header *header,
                                     struct failure *failure)
{
    struct channel *channel = &link->channel;

    if (!channel_put(channel, type, request))
        out_of_memory();
    while (channel_unsent(channel) > 0)
        if (!wait_for_socket(link, channel_send(channel), POLLOUT, failure))
            return NULL;
    while (!channel_peek(channel, header) || !channel_has_payload(channel, header))
        if (!wait_for_socket(link, channel_receive(channel, READ_SIZE), POLLIN, failure))
            return NULL;
    return channel_take(channel, header);
}

static const void *ask(struct link *link, Queue__Request type, const ProtobufCMessage *request,
                       Queue__Reply expected, const ProtobufCMessageDescriptor *descriptor,
                       struct failure *failure)
{
    struct frame_header header;

    drop_reply(link);
    if (interrupted(failure) || !connect_once(link, failure))
        return NULL;

    const unsigned char *payload = exchange(link, type, request, &header, failure);
    if (!payload) {
        link_close(link);
        return NULL;
    }

    bool refused = header.type == QUEUE__REPLY__REPLY_REFUSAL;
    if (refused || header.type == expected)
        link->reply = protobuf_c_message_unpack(refused ? &queue__outcome__descriptor : descriptor,
                                                MUST_ALLOCATOR, header.size, payload);

    const Queue__Outcome *refusal = (const Queue__Outcome *)link->reply;
    if (!link->reply)
        fail_status(failure, GPUTASK_PROTOCOL, "the daemon's reply is malformed");
    else if (refused)
        fail_status(failure, refusal->status, refusal->message);
    return refused ? NULL : link->reply;
}

const Queue__Job *link_ask_job(struct link *link, Queue__Request type,
                               const ProtobufCMessage *request, struct failure *failure)
{
    return ask(link, type, request, QUEUE__REPLY__REPLY_JOB, &queue__job__descriptor, failure);
}

const Queue__Jobs *link_list(struct link *link, const Queue__Selection *selection,
                             struct failure *failure)
{
    return ask(link, QUEUE__REQUEST__REQUEST_LIST, &selection->base, QUEUE__REPLY__REPLY_JOBS,
               &queue__jobs__descriptor, failure);
}

const Queue__Done *link_ask_done(struct link *link, Queue__Request type,
                                 const ProtobufCMessage *request, struct failure *failure)
{
    return ask(link, type, request, QUEUE__REPLY__REPLY_DONE, &queue__done__descriptor, failure);
}

const Queue__Job *link_watch(struct link *link, uint64_t id, Queue__State state,
                             uint32_t patience_ms, struct failure *failure)
{
    Queue__Watch watch = QUEUE__WATCH__INIT;

    watch.id = id;
    watch.state = state;
    watch.patience_ms = patience_ms;
    return link_ask_job(link, QUEUE__REQUEST__REQUEST_WATCH, &watch.base, failure);
}

static void show_progress(const Queue__Job *job)
{
    char *line = job->n_devices > 0
                     ? text_format("Job %" PRIu64 " has run on %s for %.0f s", job->id,
                                   job->devices[0], (double)elapsed_ms(job->started_ms) / 1e3)
                     : text_format("Job %" PRIu64 " is pending: %s", job->id, job->reason);

    progress_show(line);
    free(line);
}

const Queue__Job *link_await(struct link *link, uint64_t id, Queue__State state,
                             struct failure *failure)
{
    uint32_t patience_ms = progress_wanted() ? PROGRESS_MS : WATCH_MS;
    const Queue__Job *job = link_watch(link, id, QUEUE__STATE__STATE_PENDING, patience_ms, failure);

    for (Queue__State seen = QUEUE__STATE__STATE_PENDING; job && job->state < state;) {
        if (job->state == seen)
            show_progress(job);
        seen = job->state;
        job = link_watch(link, id, seen, patience_ms, failure);
    }
    progress_clear();
    return job;
}

int link_take_file(struct link *link)
{
    return channel_take_descriptor(&link->channel);
}

int link_open_file(struct link *link, uint64_t id, bool log, struct failure *failure)
{
    Queue__Open request = QUEUE__OPEN__INIT;

    request.id = id;
    request.log = log;
    if (!link_ask_job(link, QUEUE__REQUEST__REQUEST_OPEN, &request.base, failure))
        return -1;
    return link_take_file(link);
}

void link_confirm_fetch(struct link *link, uint64_t id, bool log)
{
    Queue__Open request = QUEUE__OPEN__INIT;
    struct failure ignored;

    request.id = id;
    request.log = log;
    link_ask_done(link, QUEUE__REQUEST__REQUEST_FETCHED, &request.base, &ignored);
}
