#include "daemon/engine/streams.h"

#include <utlist.h>

#include "daemon/engine/state.h"

/* A client that has a busy stream leaves the last `spare` idle ones to other clients, so that they
 * need not queue behind it. */
static const struct {
    unsigned first, count, spare;
} classes[PRIORITIES] = {{52, 12, 4}, {0, 40, 8}, {40, 12, 4}};

/* A library keeps a large workspace for each stream, and its kernels fill the device anyway. */
enum { CALL_STREAMS = 4 };

uint64_t streams_of(gputask_priority priority, bool for_calls)
{
    unsigned class = (unsigned)(priority - GPUTASK_LOW);
    return (stream_bit(for_calls ? CALL_STREAMS : classes[class].count) - 1)
           << classes[class].first;
}

void streams_init(struct engine *engine)
{
    struct device *device = engine->device;
    for (unsigned index = 0; index < MAX_STREAMS; index++)
        for (gputask_priority priority = GPUTASK_LOW; priority <= GPUTASK_HIGH; priority++)
            if (streams_of(priority, false) & stream_bit(index))
                engine->streams.all[index].handle =
                    must(device->ops->stream_create(device, priority));
}

unsigned stream_choose(const struct flight *flight, uint64_t among)
{
    const struct streams *streams = &flight->client->engine->streams;
    uint64_t idle = streams_of(flight->priority, false) & ~streams->busy;
    uint64_t own = among & flight->client->streams;
    unsigned spare = own ? classes[flight->priority - GPUTASK_LOW].spare : 0;
    uint64_t plain = idle & among & ~streams_of(flight->priority, true);
    if ((idle & among) && (unsigned)__builtin_popcountll(idle) > spare)
        return (unsigned)__builtin_ctzll(plain ? plain : idle & among);

    mark oldest = UINT64_MAX;
    FOR_EACH_STREAM (index, own ? own : among)
        oldest = MIN(oldest, streams->all[index].tail);
    return mark_stream(oldest);
}

static void hand_over(struct stream *stream, uint64_t index, struct client *user)
{
    if (stream->user)
        stream->user->streams &= ~stream_bit(index);
    stream->user = user;
    if (user)
        user->streams |= stream_bit(index);
}

mark stream_extend(struct flight *flight, unsigned index)
{
    struct engine *engine = flight->client->engine;
    struct stream *stream = &engine->streams.all[index];
    hand_over(stream, index, flight->client);
    engine->streams.busy |= stream_bit(index);
    flight->streams |= stream_bit(index);
    stream->tail = stream->seen[index] = mark_at(++engine->streams.position, index);
    return stream->tail;
}

void stream_signal(struct engine *engine, mark at)
{
    struct stream *stream = &engine->streams.all[mark_stream(at)];
    if (stream->signalled < at)
        engine->device->ops->signal(stream->handle, stream->signalled = at);
}

void stream_watch(struct streams *streams, struct waiter *waiter)
{
    struct stream *stream = &streams->all[mark_stream(waiter->until)];
    struct waiter *later = NULL;
    if (stream->waiters && stream->waiters->prev->until > waiter->until)
        for (later = stream->waiters; later->until <= waiter->until;)
            later = later->next;
    DL_PREPEND_ELEM(stream->waiters, later, waiter);
}

bool streams_poll(struct engine *engine)
{
    bool retired = false;
    struct streams *streams = &engine->streams;
    FOR_EACH_STREAM (index, streams->busy) {
        struct stream *stream = &streams->all[index];
        mark reached = engine->device->ops->reached(stream->handle);
        if (reached != stream->reached && engine->checks.used)
            checks_review(engine);
        streams->advances += reached != stream->reached;
        stream->reached = reached;
        if (stream->reached >= stream->tail) {
            streams->busy &= ~stream_bit(index);
            hand_over(stream, index, NULL);
        }
        while (stream->waiters && stream->waiters->until <= stream->reached) {
            struct waiter *waiter = stream->waiters;
            DL_DELETE(stream->waiters, waiter);
            waiter->flight->awaited &= ~stream_bit(index);
            if (!waiter->flight->awaited) {
                flight_retire(waiter->flight);
                retired = true;
            }
        }
    }
    return retired;
}

void streams_forget(struct engine *engine, const struct client *client)
{
    FOR_EACH_STREAM (index, client->streams)
        hand_over(&engine->streams.all[index], index, NULL);
}

void streams_trim(struct engine *engine)
{
    const struct device_ops *ops = engine->device->ops;
    for (size_t index = 0; ops->stream_trim && index < MAX_STREAMS; index++)
        ops->stream_trim(engine->streams.all[index].handle);
}

void streams_free(struct engine *engine)
{
    struct streams *streams = &engine->streams;
    const struct device_ops *ops = engine->device->ops;
    for (size_t timed = 0; timed < COUNT_OF(streams->spare_events); timed++) {
        for (size_t i = 0; i < streams->spare_events[timed].count; i++)
            ops->event_destroy(engine->device, streams->spare_events[timed].items[i]);
        free(streams->spare_events[timed].items);
    }
    for (size_t index = 0; index < MAX_STREAMS; index++)
        ops->stream_destroy(streams->all[index].handle);
}

struct device_event *event_borrow(struct flight *flight, bool timed)
{
    struct engine *engine = flight->client->engine;
    struct streams *streams = &engine->streams;
    struct device_event *event;
    if (streams->spare_events[timed].count) {
        event = streams->spare_events[timed].items[--streams->spare_events[timed].count];
    } else {
        event = must(engine->device->ops->event_create(engine->device, timed));
        streams->event_count++;
        flight->client->stats.events_created++;
    }
    VECTOR_PUSH(&flight->events[timed], event);
    return event;
}

void events_return(struct flight *flight)
{
    struct streams *streams = &flight->client->engine->streams;
    for (size_t timed = 0; timed < COUNT_OF(flight->events); timed++) {
        for (size_t i = 0; i < flight->events[timed].count; i++)
            VECTOR_PUSH(&streams->spare_events[timed], flight->events[timed].items[i]);
        flight->events[timed].count = 0;
    }
}
