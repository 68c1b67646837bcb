#include "daemon/engine/flight.h"

#include <utlist.h>

#include "daemon/engine/acquire.h"
#include "daemon/engine/exchange.h"
#include "daemon/engine/executor.h"
#include "daemon/engine/state.h"
#include "daemon/engine/trace.h"

enum { WINDOW = 4 * SEGMENT_TASKS, LEAST_WEIGHT = 8, MAX_SPARE_FLIGHTS = 64 };

bool flight_has_room(const struct task *task)
{
    /* The graph executor does not shorten its segments for slow kernels, so it gets fewer. */
    const struct client *client = task->client;
    uint64_t window = client->executor == GPUTASK_GRAPH ? WINDOW / 2 : WINDOW;
    return !client->paused && !client->engine->held &&
           client->flying[task->priority - GPUTASK_LOW] < window && pace_room(task) > 0;
}

struct flight *flight_open(const struct task *task)
{
    struct engine *engine = task->client->engine;
    struct flight *flight = engine->spare_flights;
    if (flight) {
        engine->spare_flights = flight->next;
        engine->spare_flight_count--;
    } else {
        flight = must(calloc(1, sizeof *flight));
    }
    flight->client = task->client;
    flight->batch = batch_hold(task->batch);
    flight->awaiter = NULL;
    flight->priority = (gputask_priority)task->priority;
    flight->serial = ++engine->stamps;
    flight->most_steps = pace_room(task);
    flight->weight = flight->steps = flight->silent = flight->streams = 0;
    flight->closed = flight->abandoned = false;
    flight->range = trace_begin(engine->trace, task->label);
    manifest_clear(&flight->manifest);
    return flight;
}

void flight_await(struct flight *flight, mark until)
{
    unsigned index = mark_stream(until);
    struct waiter *waiter = &flight->waiters[index];
    if (until <= flight->client->engine->streams.all[index].reached)
        return;
    if (!(flight->awaited & stream_bit(index)) || until > waiter->until)
        *waiter = (struct waiter){.flight = flight, .until = until};
    flight->awaited |= stream_bit(index);
}

void flight_await_buffer(struct flight *flight, const struct buffer *buffer, unsigned mode)
{
    size_t count;
    const mark *marks = history_before(&buffer->history, mode, &count);
    for (size_t i = 0; i < count; i++)
        flight_await(flight, marks[i]);
}

void flight_launch(struct flight *flight)
{
    struct client *client = flight->client;
    struct engine *engine = client->engine;
    segment_flush(flight);
    FOR_EACH_STREAM (index, flight->streams) {
        struct stream *stream = &engine->streams.all[index];
        stream_signal(engine, stream->tail);
        flight_await(flight, stream->tail);
    }
    FOR_EACH_STREAM (index, flight->awaited)
        stream_watch(&engine->streams, &flight->waiters[index]);

    flight->weight = MIN(MAX(flight->weight, LEAST_WEIGHT), SEGMENT_TASKS);
    client->flying[flight->priority - GPUTASK_LOW] += flight->weight;
    engine->flying_clients += client->flights++ == 0;
    pace_launch(flight);
    DL_APPEND(engine->flights, flight);
    if (!flight->awaited)
        flight_retire(flight);
}

static void flight_free(struct flight *flight)
{
    free(flight->pins.items);
    free(flight->events[false].items);
    free(flight->events[true].items);
    free(flight->graphs.items);
    free(flight->samples.items);
    free(flight->replies.items);
    free(flight->spans.items);
    free(flight->launched.items);
    free(flight);
}

void flight_retire(struct flight *flight)
{
    struct client *client = flight->client;
    struct engine *engine = client->engine;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list.
    DL_DELETE(engine->flights, flight);
    engine->flying_clients -= --client->flights == 0;
    pace_retire(flight);
    client->flying[flight->priority - GPUTASK_LOW] -= flight->weight;

    bool ran = !flight->passes.lookahead || lookahead_retire(&flight->passes);
    for (size_t i = 0; ran && i < flight->samples.count; i++)
        execute_learn(client, &flight->samples.items[i]);
    for (size_t i = 0; i < flight->graphs.count; i++)
        graph_release(engine, flight->graphs.items[i]);
    for (size_t i = 0; i < flight->pins.count; i++)
        if (--flight->pins.items[i]->pins == 0)
            buffer_settle(flight->pins.items[i]);
    for (size_t i = 0; i < flight->replies.count; i++)
        exchange_reply(client, &flight->replies.items[i]);
    flight->samples.count = flight->graphs.count = flight->pins.count = flight->replies.count = 0;
    if (flight->spans.count)
        spans_report(flight);
    checks_retire(flight);
    events_return(flight);
    homes_review(engine);
    trace_end(engine->trace, flight->range);

    if (flight->awaiter && flight->awaiter->kind == TASK_ACQUIRE)
        acquire_grant(flight->awaiter);
    else if (flight->awaiter)
        ready_push(flight->awaiter);
    if (flight->batch)
        batch_release(flight->batch);
    if (client->ready.count || !client->owner)
        client_wake(client);

    if (engine->spare_flight_count == MAX_SPARE_FLIGHTS) {
        flight_free(flight);
    } else {
        flight->next = engine->spare_flights;
        engine->spare_flights = flight;
        engine->spare_flight_count++;
    }
}

void flights_free(struct engine *engine)
{
    while (engine->spare_flights) {
        struct flight *flight = engine->spare_flights;
        engine->spare_flights = flight->next;
        flight_free(flight);
    }
}
