/* A stream's commands pass through three arrays. The engine appends to `staged` with no lock; a
 * flush moves that to `queued`; the thread whose turn it is swaps that for `running`. So an op
 * costs no allocation, and the lock is taken once for many of them. */
#include "daemon/device/host/stream.h"

#include <stdalign.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/device/host/graph.h"
#include "daemon/device/host/op.h"

enum { TURN_NS = 200000 };

/* Records are numbered, so that a wait means the last one before it. */
struct device_event {
    uint64_t recorded;
    _Atomic uint64_t reached;
    uint64_t time_ns;
};

enum command_kind { RUN, UPDATE, LAUNCH, RECORD, WAIT, SIGNAL };

struct command {
    enum command_kind kind;
    uint32_t size;  /* Up to the next command. */
    uint64_t value; /* Of a signal; or the number of a record or a node. */
    union {
        struct device_event *event;
        struct host_graph *graph;
    };
    struct device_op op;
    unsigned char extra[];
};

typedef VECTOR(unsigned char) commands;

struct device_stream {
    struct host_job job;
    struct host_streams *streams;
    _Atomic uint64_t reached;

    /* Used by the engine's thread: */
    commands staged;
    struct device_stream *next_staged;

    /* Under the lock: */
    commands queued;
    enum { IDLE, SCHEDULED, BLOCKED } state;
    struct device_stream *prev, *next; /* Among the blocked. */

    /* Used by the pool's thread, while it is scheduled: */
    commands running;
    size_t position;
};

static struct command *current(const struct device_stream *stream)
{
    return (struct command *)&stream->running.items[stream->position];
}

static bool is_over(const struct command *wait)
{
    return wait->event->reached >= wait->value;
}

static void swap(commands *a, commands *b)
{
    commands first = *a;
    *a = *b;
    *b = first;
}

/* Called with the lock held. */
static void schedule(struct device_stream *stream)
{
    stream->state = SCHEDULED;
    host_pool_submit(stream->streams->pool, &stream->job);
}

static void reach_event(struct host_streams *streams, const struct command *record)
{
    struct device_stream *stream, *next;

    pthread_mutex_lock(&streams->lock);
    if (record->value > record->event->reached) {
        record->event->time_ns = now_ns();
        record->event->reached = record->value;
    }
    DL_FOREACH_SAFE (streams->blocked, stream, next) {
        if (is_over(current(stream))) {
            DL_DELETE(streams->blocked, stream);
            schedule(stream);
        }
    }
    pthread_mutex_unlock(&streams->lock);
}

/* Does one command, or one node of a launch. False if there is none, or it must wait. */
static bool step(struct device_stream *stream)
{
    struct host_streams *streams = stream->streams;
    struct device *device = streams->fault->device;

    if (stream->position == stream->running.count || streams->fault->happened)
        return false;

    struct command *command = current(stream);
    if (command->op.kind == DEVICE_KERNEL)
        command->op.kernel.values = command->extra; /* The command has moved since it was made. */
    switch (command->kind) {
    case RUN:
        host_pool_run(streams->pool, &command->op);
        break;
    case UPDATE:
        host_graph_update(command->graph, (uint32_t)command->value, &command->op);
        break;
    case LAUNCH: {
        const struct device_op *op = host_graph_next(command->graph);
        if (!op)
            break;
        host_pool_run(streams->pool, op);
        return true;
    }
    case RECORD:
        reach_event(streams, command);
        break;
    case WAIT:
        if (!is_over(command))
            return false;
        break;
    case SIGNAL:
        stream->reached = command->value;
        if (device->wake)
            device->wake(device->wake_context);
        break;
    }
    stream->position += command->size;
    return true;
}

/* Tries again to continue a stream that had nothing it could run. Returns false if it still has
 * nothing. Another thread may then free the stream, so the caller must not touch it. */
static bool resume(struct device_stream *stream)
{
    struct host_streams *streams = stream->streams;

    pthread_mutex_lock(&streams->lock);
    if (stream->position == stream->running.count) {
        stream->position = stream->running.count = 0;
        swap(&stream->running, &stream->queued);
    }
    if (stream->running.count == 0 || streams->fault->happened) {
        stream->state = IDLE;
    } else if (current(stream)->kind == WAIT && !is_over(current(stream))) {
        stream->state = BLOCKED;
        DL_APPEND(streams->blocked, stream);
    }
    bool resumed = stream->state == SCHEDULED;
    if (!resumed)
        pthread_cond_signal(&streams->unscheduled);
    pthread_mutex_unlock(&streams->lock);
    return resumed;
}

static bool take_turn(struct host_job *job)
{
    struct device_stream *stream = CONTAINER_OF(job, struct device_stream, job);
    uint64_t deadline = now_ns() + TURN_NS;

    do {
        if (!step(stream) && !resume(stream))
            return false;
    } while (now_ns() < deadline);
    return true;
}

void host_streams_init(struct host_streams *streams, struct host_pool *pool,
                       struct host_fault *fault)
{
    *streams = (struct host_streams){.pool = pool, .fault = fault};
    pthread_mutex_init(&streams->lock, NULL);
    pthread_cond_init(&streams->unscheduled, NULL);
}

void host_streams_flush(struct host_streams *streams)
{
    while (streams->staged) {
        struct device_stream *stream = streams->staged;
        size_t size = stream->staged.count;

        streams->staged = stream->next_staged;
        pthread_mutex_lock(&streams->lock);
        if (stream->queued.count == 0)
            swap(&stream->queued, &stream->staged);
        else
            memcpy(VECTOR_EXTEND(&stream->queued, size), stream->staged.items, size);
        stream->staged.count = 0;
        if (stream->state == IDLE)
            schedule(stream);
        pthread_mutex_unlock(&streams->lock);
    }
}

struct device_stream *host_stream_create(struct host_streams *streams, gputask_priority priority)
{
    struct device_stream *stream = calloc(1, sizeof *stream);

    if (stream) {
        stream->job = (struct host_job){.turn = take_turn, .priority = priority};
        stream->streams = streams;
    }
    return stream;
}

static void shrink(commands *array)
{
    if (array->count == 0) {
        free(array->items);
        *array = (commands){0};
    }
}

/* Otherwise each stream would keep room for the longest backlog that it has ever had. */
void host_stream_trim(struct device_stream *stream)
{
    shrink(&stream->staged);
    pthread_mutex_lock(&stream->streams->lock);
    if (stream->state == IDLE) {
        shrink(&stream->queued);
        shrink(&stream->running);
    }
    pthread_mutex_unlock(&stream->streams->lock);
}

void host_stream_destroy(struct device_stream *stream)
{
    struct host_streams *streams = stream->streams;

    /* The turn that gave the last signal may not have ended yet. Once the device has failed, the
     * stream may also have commands that will never run. */
    host_streams_flush(streams);
    pthread_mutex_lock(&streams->lock);
    while (stream->state == SCHEDULED)
        pthread_cond_wait(&streams->unscheduled, &streams->lock);
    if (stream->state == BLOCKED)
        DL_DELETE(streams->blocked, stream);
    pthread_mutex_unlock(&streams->lock);
    free(stream->staged.items);
    free(stream->queued.items);
    free(stream->running.items);
    free(stream);
}

/* `op` may be NULL. */
static struct command *stage(struct device_stream *stream, enum command_kind kind, uint64_t value,
                             const struct device_op *op)
{
    size_t extra = op ? host_op_extra(op) : 0;
    size_t size = sizeof(struct command) + roundup(extra, alignof(struct command));

    if (stream->staged.count == 0)
        LL_PREPEND2(stream->streams->staged, stream, next_staged);
    struct command *command = (struct command *)VECTOR_EXTEND(&stream->staged, size);
    *command = (struct command){.kind = kind, .size = (uint32_t)size, .value = value};
    if (op)
        host_op_copy(&command->op, command->extra, op);
    return command;
}

void host_stream_run(struct device_stream *stream, const struct device_op *op)
{
    stage(stream, RUN, 0, op);
}

void host_stream_signal(struct device_stream *stream, uint64_t value)
{
    stage(stream, SIGNAL, value, NULL);
    host_streams_flush(stream->streams);
}

uint64_t host_stream_reached(struct device_stream *stream)
{
    return stream->reached;
}

void host_stream_record(struct device_stream *stream, struct device_event *event)
{
    stage(stream, RECORD, ++event->recorded, NULL)->event = event;
}

void host_stream_wait(struct device_stream *stream, struct device_event *event)
{
    stage(stream, WAIT, event->recorded, NULL)->event = event;
}

void host_stream_launch(struct device_stream *stream, struct device_graph *graph,
                        const struct device_update *updates, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        stage(stream, UPDATE, updates[i].node, updates[i].op)->graph = (struct host_graph *)graph;
    stage(stream, LAUNCH, 0, NULL)->graph = (struct host_graph *)graph;
}

struct device_event *host_event_create(struct device *device, bool timed)
{
    (void)device;
    (void)timed;
    return calloc(1, sizeof(struct device_event));
}

void host_event_destroy(struct device *device, struct device_event *event)
{
    (void)device;
    free(event);
}

uint64_t host_event_elapsed_ns(struct device *device, struct device_event *start,
                               struct device_event *end)
{
    (void)device;
    return end->time_ns > start->time_ns ? end->time_ns - start->time_ns : 0;
}
