/* The streams and events. The engine owns them, and a work only borrows them. */
#include <utlist.h>

#include "daemon/engine/exec/internal.h"

/* A client that has a busy stream leaves the last `spare` idle ones to other clients, so that they
 * need not queue behind it. */
static const struct {
    unsigned first, count, spare;
} classes[] = {{52, 12, 4}, {0, 40, 8}, {40, 12, 4}};

/* A library keeps a large workspace for each stream, and its kernels fill the device anyway. */
enum { CALL_STREAMS = 4 };

uint64_t streams_of(gputask_priority priority, bool for_calls)
{
    unsigned class = (unsigned)(priority - GPUTASK_LOW);
    return (stream_bit(for_calls ? CALL_STREAMS : classes[class].count) - 1)
           << classes[class].first;
}

void streams_init(struct exec *exec)
{
    struct device *device = exec->device;
    exec->streams = must(calloc(1, sizeof *exec->streams));
    for (unsigned index = 0; index < MAX_STREAMS; index++)
        for (gputask_priority priority = GPUTASK_LOW; priority <= GPUTASK_HIGH; priority++)
            if (streams_of(priority, false) & stream_bit(index))
                exec->streams->all[index].handle =
                    must(device->ops->stream_create(device, priority));
}

unsigned stream_choose(const struct work *work, uint64_t among)
{
    const struct streams *streams = work->exec->streams;
    uint64_t idle = streams_of(work->priority, false) & ~streams->busy;
    uint64_t own = among & work->client->streams;
    unsigned spare = own ? classes[work->priority - GPUTASK_LOW].spare : 0;
    uint64_t plain = idle & among & ~streams_of(work->priority, true);
    if ((idle & among) && (unsigned)__builtin_popcountll(idle) > spare)
        return (unsigned)__builtin_ctzll(plain ? plain : idle & among);

    fence oldest = UINT64_MAX;
    FOR_EACH_STREAM (index, own ? own : among)
        oldest = MIN(oldest, streams->all[index].tail);
    return fence_stream(oldest);
}

static void hand_over(struct stream *stream, uint64_t index, struct exec_client *user)
{
    if (stream->user)
        stream->user->streams &= ~stream_bit(index);
    stream->user = user;
    if (user)
        user->streams |= stream_bit(index);
}

fence stream_extend(struct work *work, unsigned index)
{
    struct exec *exec = work->exec;
    struct stream *stream = &exec->streams->all[index];
    hand_over(stream, index, work->client);
    exec->streams->busy |= stream_bit(index);
    work->streams |= stream_bit(index);
    exec->last_fence = (fence_position(exec->last_fence) + 1) * MAX_STREAMS + index;
    return stream->tail = stream->seen[index] = exec->last_fence;
}

void stream_signal(struct exec *exec, fence at)
{
    struct stream *stream = &exec->streams->all[fence_stream(at)];
    if (stream->signalled < at)
        exec->device->ops->signal(stream->handle, stream->signalled = at);
}

void stream_watch(struct streams *streams, struct waiter *waiter)
{
    struct stream *stream = &streams->all[fence_stream(waiter->until)];
    struct waiter *later = NULL;
    if (stream->waiters && stream->waiters->prev->until > waiter->until)
        for (later = stream->waiters; later->until <= waiter->until;)
            later = later->next;
    DL_PREPEND_ELEM(stream->waiters, later, waiter);
}

bool exec_poll(struct exec *exec, struct work **finished)
{
    struct streams *streams = exec->streams;
    uint64_t advances = exec->advances;
    FOR_EACH_STREAM (index, streams->busy) {
        struct stream *stream = &streams->all[index];
        fence reached = exec->device->ops->reached(stream->handle);
        exec->advances += reached != stream->reached;
        stream->reached = reached;
        if (reached >= stream->tail) {
            streams->busy &= ~stream_bit(index);
            hand_over(stream, index, NULL);
        }
        while (stream->waiters && stream->waiters->until <= reached) {
            struct work *work = stream->waiters->work;
            DL_DELETE(stream->waiters, &work->waiters[index]);
            work->awaited &= ~stream_bit(index);
            if (!work->awaited) {
                *finished = work;
                finished = &work->next_finished;
            }
        }
    }
    *finished = NULL;
    return exec->advances != advances;
}

bool exec_has_reached(const struct exec *exec, fence point)
{
    return point <= exec->streams->all[fence_stream(point)].reached;
}

void streams_free(struct exec *exec)
{
    struct streams *streams = exec->streams;
    const struct device_ops *ops = exec->device->ops;
    for (size_t timed = 0; timed < COUNT_OF(streams->spare_events); timed++) {
        for (size_t i = 0; i < streams->spare_events[timed].count; i++)
            ops->event_destroy(exec->device, streams->spare_events[timed].items[i]);
        free(streams->spare_events[timed].items);
    }
    for (size_t index = 0; index < MAX_STREAMS; index++)
        ops->stream_destroy(streams->all[index].handle);
    free(streams);
}

struct device_event *event_borrow(struct work *work, bool timed)
{
    struct exec *exec = work->exec;
    struct streams *streams = exec->streams;
    struct device_event *event;
    if (streams->spare_events[timed].count) {
        event = streams->spare_events[timed].items[--streams->spare_events[timed].count];
    } else {
        event = must(exec->device->ops->event_create(exec->device, timed));
        exec->event_count++;
        work->client->stats.events_created++;
    }
    VECTOR_PUSH(&work->events[timed], event);
    return event;
}

void events_return(struct work *work)
{
    struct streams *streams = work->exec->streams;
    for (size_t timed = 0; timed < COUNT_OF(work->events); timed++) {
        for (size_t i = 0; i < work->events[timed].count; i++)
            VECTOR_PUSH(&streams->spare_events[timed], work->events[timed].items[i]);
        work->events[timed].count = 0;
    }
}
