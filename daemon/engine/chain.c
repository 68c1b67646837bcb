#include "daemon/engine/chain.h"

#include "daemon/engine/executor.h"
#include "daemon/engine/state.h"
#include "daemon/engine/trace.h"

static struct device_graph *make_chain(struct device *device, const struct device_op *ops,
                                       uint32_t count, bool eager)
{
    struct device_node nodes[LONGEST_CHAIN] = {0};
    uint32_t indices[LONGEST_CHAIN];
    for (uint32_t i = 0; i < count; i++) {
        indices[i] = i - 1;
        nodes[i] = (struct device_node){&ops[i], i > 0, &indices[i], eager};
    }
    return must(device->ops->graph_create(device, nodes, count));
}

/* An update does not touch the launches already made, so one chain of each sort is enough.
 * Returns whether it had to be made first. */
static bool refill(struct device *device, struct stream *stream, const struct device_op *ops,
                   unsigned length)
{
    struct device_update updates[LONGEST_CHAIN];
    uint32_t count = SHORTEST_CHAIN << length;
    bool eager = true;
    for (uint32_t i = 0; i < count; i++) {
        updates[i] = (struct device_update){i, &ops[i]};
        eager &= ops[i].kernel.function->eager;
    }
    struct device_graph **chain = &stream->chains[2 * length + eager];
    bool made = !*chain;
    if (made)
        *chain = make_chain(device, ops, count, eager);
    device->ops->graph_launch(stream->handle, *chain, updates, made ? 0 : count);
    return made;
}

static size_t count_kernels(const struct device_op *op, const struct device_op *end)
{
    size_t count = 0;
    while (count < LONGEST_CHAIN && op + count < end && op[count].kind == DEVICE_KERNEL)
        count++;
    return count;
}

void chains_free(struct engine *engine)
{
    for (size_t index = 0; index < MAX_STREAMS; index++) {
        struct stream *stream = &engine->streams.all[index];
        for (size_t i = 0; i < COUNT_OF(stream->chains); i++) {
            if (stream->chains[i])
                engine->device->ops->graph_destroy(engine->device, stream->chains[i]);
            stream->chains[i] = NULL;
        }
    }
}

void chain_run(struct flight *flight)
{
    /* The sample also takes in the host's time, here in steps, for a call and for making a node. */
    enum { CALL_COST = 3, MAKING_COST = 8 };
    struct engine *engine = flight->client->engine;
    const struct steps *steps = &engine->segment.body;
    const struct device_op *op = steps->ops.items, *end = op + steps->ops.count;
    trace_push(engine->trace, TRACE_CHAIN);
    struct stream *stream = &engine->streams.all[route_whole(flight, steps, ANY_STREAM)];

    struct sample *sample = sample_start(flight, stream->handle, NULL, steps->ops.count);
    for (size_t count; op < end; op += count, sample->count += CALL_COST) {
        count = count_kernels(op, end);
        if (count < SHORTEST_CHAIN) {
            count = 1;
            engine->device->ops->run(stream->handle, op);
            continue;
        }
        unsigned length = 0;
        while ((size_t)SHORTEST_CHAIN << (length + 1) <= count)
            length++;
        count = (size_t)SHORTEST_CHAIN << length;
        if (refill(engine->device, stream, op, length))
            sample->count += count * MAKING_COST;
        flight->client->stats.graphs_refilled++;
    }
    /* Other clients' work takes turns with it, in the driver and on the device. */
    sample->count *= engine->flying_clients + (flight->client->flights == 0);
    engine->device->ops->record(stream->handle, sample->end);
    trace_pop(engine->trace);
}
