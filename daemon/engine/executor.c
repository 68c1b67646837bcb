#include "daemon/engine/executor.h"

#include "daemon/engine/chain.h"
#include "daemon/engine/likeness.h"
#include "daemon/engine/state.h"
#include "daemon/engine/trace.h"

enum {
    FEW_STEPS = 8, /* Fewer are launched directly, and not sampled. */
    MAX_SAMPLES = 16,
    /* A chain that takes longer than this for each step would have gained from overlap, unless a
     * pause of the host lengthened the sample. So only with a second such one among the next DOUBT
     * does its client get no chain for DISTRUST segments. */
    CHAINED_NS = 4000,
    DOUBT = 3,
    DISTRUST = 256,
    /* Building a graph costs about 10 us a step, so it waits for this many sightings: the second
     * figure where it would still have to be patched, and so saves least over a chain. */
    FAMILIAR = 3,
    VERY_FAMILIAR = 16,
};

struct sample *sample_start(struct flight *flight, struct device_stream *stream,
                            struct timing *timing, uint64_t count)
{
    struct sample sample = {event_borrow(flight, true), event_borrow(flight, true), timing, count};
    VECTOR_PUSH(&flight->samples, sample);
    flight->client->engine->device->ops->record(stream, sample.start);
    return &flight->samples.items[flight->samples.count - 1];
}

void execute_learn(struct client *client, const struct sample *sample)
{
    struct device *device = client->engine->device;
    uint64_t ns = device->ops->elapsed_ns(device, sample->start, sample->end);
    if (sample->timing) {
        timing_learn(sample->timing, sample->count, ns);
    } else if (ns <= sample->count * CHAINED_NS) {
        client->doubt -= client->doubt > 0;
    } else {
        if (client->doubt)
            client->distrust = DISTRUST;
        client->doubt = DOUBT;
    }
}

/* Once in a flight for each function and grid, roughly. */
static bool wants_sample(const struct flight *flight, struct timing *timing, uint64_t blocks)
{
    uint64_t key = flight->serial << 32 ^ blocks;
    if (flight->samples.count >= MAX_SAMPLES || timing->sampled == key)
        return false;
    timing->sampled = key;
    return true;
}

void execute_on_streams(struct flight *flight, const struct steps *steps, bool sample)
{
    struct engine *engine = flight->client->engine;
    trace_push(engine->trace, TRACE_STREAMS);
    route_steps(flight, steps);
    for (size_t i = 0; i < steps->ops.count; i++) {
        const struct device_op *op = &steps->ops.items[i];
        struct timing *timing = sample ? steps->timings.items[i] : NULL;
        uint64_t blocks = timing ? geometry_blocks(&op->kernel.geometry) : 0;
        struct device_stream *stream = route_enter(engine, i);
        const struct sample *taken = timing && wants_sample(flight, timing, blocks)
                                         ? sample_start(flight, stream, timing, blocks)
                                         : NULL;
        if (flight->client->traced)
            span_run(flight, steps, i, stream);
        else
            engine->device->ops->run(stream, op);
        if (taken)
            engine->device->ops->record(stream, taken->end);
        route_leave(engine, i);
        /* Work that shows progress is not taken for a kernel that never ends. */
        bool may_not_end = op->kind == DEVICE_KERNEL || op->kind == DEVICE_CALL;
        if ((may_not_end && engine->watched) ||
            (sample && engine->segment.longest >= DURATION_SLOW)) {
            stream_signal(engine, route_mark(engine, i));
            flight->silent -= may_not_end;
        }
    }
    trace_pop(engine->trace);
}

static bool execute_without_streams(struct flight *flight)
{
    struct client *client = flight->client;
    const struct segment *segment = &client->engine->segment;
    if (segment->body.list.count < FEW_STEPS || segment->longest >= DURATION_SLOW)
        return false;
    bool brief = segment->longest == DURATION_BRIEF && client->distrust == 0;
    client->distrust -= client->distrust > 0;
    uint64_t structure = steps_hash_structure(&segment->body);
    if (!brief)
        return graph_run_if_familiar(flight, structure, FAMILIAR);

    uint64_t contents = hash_word(structure, steps_hash_contents(&segment->body));
    if (graph_run_if_familiar(flight, contents, FAMILIAR))
        return true;
    /* Steps on so few buffers are close to a chain already, so patching their own gains nothing. */
    if (segment->body.touches.count < FEW_STEPS ||
        !graph_run_if_familiar(flight, structure, VERY_FAMILIAR))
        chain_run(flight);
    return true;
}

void execute(struct flight *flight)
{
    const struct segment *segment = &flight->client->engine->segment;
    gputask_executor executor = segment->graphable ? flight->client->executor : GPUTASK_STREAM;
    if (flight->client->engine->watched && segment->longest >= DURATION_SLOW &&
        segment->body.list.count > ACCOUNT_MAX_UNSEEN)
        executor = GPUTASK_STREAM;
    if (executor == GPUTASK_GRAPH)
        graph_run(flight, steps_hash_structure(&segment->body));
    else if (executor == GPUTASK_STREAM || !execute_without_streams(flight))
        execute_on_streams(flight, &segment->body, segment->body.list.count >= FEW_STEPS);
}
