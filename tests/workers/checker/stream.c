#include "tests/workers/checker/stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/util.h"
#include "tests/workers/checker/graph.h"
#include "tests/workers/checker/runner.h"

enum { BRIEF_NS = 2000, LONG_NS = 100000, MEAN_SPELL = 8 };

struct signal {
    uint64_t value;
    struct clock clock;
    struct signal *prev, *next;
};

struct device_event {
    bool timed;
    struct mark record; /* The last one; at position 0 if there is none. */
    struct clock clock; /* Its stream's, then. */
    uint64_t kernels;
    struct clock records, waits; /* The last on each stream. */
};

static void join(const struct checker *checker, struct clock *clock, const struct clock *other)
{
    for (uint32_t lane = 0; lane < checker->lanes; lane++)
        clock->at[lane] = MAX(clock->at[lane], other->at[lane]);
}

static bool has_seen_all(const struct checker *checker, const struct clock *clock)
{
    for (uint32_t lane = 0; lane < checker->lanes; lane++)
        if (clock->at[lane] > checker->seen.at[lane])
            return false;
    return true;
}

static struct mark last_command(const struct device_stream *stream, const char *what)
{
    return (struct mark){what, stream->lane, stream->clock.at[stream->lane]};
}

static struct checker *enter(struct device_stream *stream)
{
    struct checker *checker = checker_enter(&stream->checker->base.device);

    if (!stream->live)
        checker_breach(checker, "a stream was used after it was destroyed");
    return checker;
}

static struct device_stream *open_lane(struct checker *checker)
{
    uint32_t lane = 0;

    while (lane < CHECKER_MAX_STREAMS && checker->streams[lane].live)
        lane++;
    if (lane == CHECKER_MAX_STREAMS) {
        checker_breach(checker, "there are more than %d streams", CHECKER_MAX_STREAMS);
        return NULL;
    }
    struct device_stream *stream = &checker->streams[lane];
    stream->checker = checker;
    stream->lane = lane;
    stream->live = true;
    stream->signalled = stream->reached = 0;
    checker->lanes = MAX(checker->lanes, lane + 1);
    checker->objects++;
    return stream;
}

struct device_stream *checker_stream_create(struct device *device, gputask_priority priority)
{
    struct checker *checker = checker_enter(device);
    struct device_stream *stream = NULL;

    if (!device->polled && !device->wake)
        checker_breach(checker, "a stream was made before wake() was set");
    if (priority < GPUTASK_LOW || priority > GPUTASK_HIGH)
        checker_breach(checker, "a stream has priority %d", priority);
    if (!checker_call_fails(checker, "stream_create", GPUTASK_NO_MEMORY, NULL))
        stream = open_lane(checker);
    checker_leave(checker);
    return stream;
}

void checker_stream_destroy(struct device_stream *stream)
{
    struct checker *checker = enter(stream);
    struct signal *signal, *next;

    if (!has_seen_all(checker, &stream->clock))
        checker_breach(checker, "a stream was destroyed before its work was seen to be done");
    DL_FOREACH_SAFE (stream->signals, signal, next)
        free(signal);
    stream->signals = NULL;
    stream->live = false;
    checker->objects--;
    checker_leave(checker);
}

static bool stream_follows(const void *context, const struct mark *earlier)
{
    const struct device_stream *stream = context;

    return earlier->position <= stream->clock.at[earlier->lane] ||
           checker_has_seen(stream->checker, earlier);
}

/* For the stream's last command, which the lock has kept from running so far. */
static void touch_all(struct device_stream *stream, const struct touch *list, size_t count,
                      const char *what)
{
    struct checker *checker = stream->checker;
    struct toucher toucher = {last_command(stream, what), stream_follows, stream};
    struct toucher host = checker_host(checker);

    for (size_t i = 0; i < count && !checker->base.fault.happened; i++)
        if (checker_memory_holds(checker, &list[i], what))
            checker_touch(checker, &checker->ledger, &list[i].range, &toucher);
    ledger_sweep(&checker->ledger, &host);
}

void checker_run(struct device_stream *stream, const struct device_op *op)
{
    struct checker *checker = enter(stream);
    touches list = {0};

    if (!checker_call_fails(checker, "run", GPUTASK_FAULT, NULL) &&
        checker_accept_op(checker, op, false, &list)) {
        runner_add(stream, COMMAND_RUN, op);
        touch_all(stream, list.items, list.count, op_name(op->kind));
        stream->kernels += op->kind == DEVICE_KERNEL;
    }
    free(list.items);
    checker_leave(checker);
}

static void launch(struct device_stream *stream, struct device_graph *graph,
                   const struct device_update *updates, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct command *update = runner_add(stream, COMMAND_UPDATE, updates[i].op);
        update->graph = graph;
        update->node = updates[i].node;
    }
    runner_add(stream, COMMAND_LAUNCH, NULL)->graph = graph;
    graph->last_launch = last_command(stream, "a graph");
    stream->kernels += graph->kernels;

    for (uint32_t i = 0; i < graph->count; i++)
        touch_all(stream, graph->nodes[i].touches.items, graph->nodes[i].touches.count, "a graph");
}

void checker_graph_launch(struct device_stream *stream, struct device_graph *graph,
                          const struct device_update *updates, uint32_t count)
{
    struct checker *checker = enter(stream);

    if (graph->last_launch.lane != stream->lane && !checker_has_seen(checker, &graph->last_launch))
        checker_breach(checker, "a graph moved before its launches were seen to be done");
    if (!checker_call_fails(checker, "graph_launch", GPUTASK_FAULT, NULL) &&
        !checker->base.fault.happened && checker_graph_update(checker, graph, updates, count))
        launch(stream, graph, updates, count);
    checker_leave(checker);
}

void checker_signal(struct device_stream *stream, uint64_t value)
{
    struct checker *checker = enter(stream);
    struct signal *signal = must(malloc(sizeof *signal));

    if (value <= stream->signalled)
        checker_breach(checker, "signal %" PRIu64 " does not rise above %" PRIu64, value,
                       stream->signalled);
    runner_add(stream, COMMAND_SIGNAL, NULL);
    stream->signalled = signal->value = value;
    signal->clock = stream->clock;
    DL_APPEND(stream->signals, signal);
    runner_release(checker);
    checker_leave(checker);
}

uint64_t checker_reached(struct device_stream *stream)
{
    struct checker *checker = enter(stream);

    while (stream->signals && stream->signals->clock.at[stream->lane] <= stream->done) {
        struct signal *signal = stream->signals;
        stream->reached = signal->value;
        join(checker, &checker->seen, &signal->clock);
        DL_DELETE(stream->signals, signal);
        free(signal);
    }
    checker_leave(checker);
    return stream->reached;
}

struct device_event *checker_event_create(struct device *device, bool timed)
{
    struct checker *checker = checker_enter(device);
    struct device_event *event = NULL;

    if (!checker_call_fails(checker, "event_create", GPUTASK_NO_MEMORY, NULL)) {
        event = must(calloc(1, sizeof *event));
        event->timed = timed;
        checker->objects++;
    }
    checker_leave(checker);
    return event;
}

void checker_event_destroy(struct device *device, struct device_event *event)
{
    struct checker *checker = checker_enter(device);

    if (!has_seen_all(checker, &event->records) || !has_seen_all(checker, &event->waits))
        checker_breach(checker, "an event was destroyed before its uses were seen to be over");
    free(event);
    checker->objects--;
    checker_leave(checker);
}

void checker_record(struct device_stream *stream, struct device_event *event)
{
    struct checker *checker = enter(stream);

    if (!has_seen_all(checker, &event->waits))
        checker_breach(checker,
                       "an event was recorded again before its waits were seen to be over");
    runner_add(stream, COMMAND_RECORD, NULL);
    event->record = last_command(stream, "a record");
    event->records.at[stream->lane] = event->record.position;
    event->clock = stream->clock;
    event->kernels = stream->kernels;
    checker_leave(checker);
}

void checker_wait(struct device_stream *stream, struct device_event *event)
{
    struct checker *checker = enter(stream);

    if (event->record.position == 0)
        checker_breach(checker, "a wait came before its event was recorded");
    if (!trigger_fires(&checker->settings.drop_wait)) {
        runner_add(stream, COMMAND_WAIT, NULL)->awaited = event->record;
        join(checker, &stream->clock, &event->clock);
        event->waits.at[stream->lane] = stream->clock.at[stream->lane];
    }
    checker_leave(checker);
}

static bool is_past(const struct checker *checker, const struct device_event *event)
{
    return event->timed && event->record.position && checker_has_seen(checker, &event->record);
}

uint64_t checker_elapsed_ns(struct device *device, struct device_event *start,
                            struct device_event *end)
{
    struct checker *checker = checker_enter(device);
    bool in_order = start->record.lane == end->record.lane && start->kernels < end->kernels;
    uint64_t each = checker->settings.kernel_ns;

    if (!is_past(checker, start) || !is_past(checker, end))
        checker_breach(checker, "an event that is not timed, or not seen to be past, was measured");
    if (each == 0) {
        each = checker->long_kernels ? LONG_NS : BRIEF_NS;
        checker->long_kernels ^= checker_random(&checker->timing_random) % MEAN_SPELL == 0;
    }
    if (trigger_fires(&checker->settings.late))
        each *= 100;
    checker_leave(checker);
    return each * (in_order ? end->kernels - start->kernels : 1);
}
