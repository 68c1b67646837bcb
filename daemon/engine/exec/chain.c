/* Runs brief steps through *chains*: linear graphs of 8 to 128 kernel nodes that are refilled for
 * each launch. That costs the host far less than launching each, and their order suits any DAG. */
#include "daemon/engine/exec/internal.h"

static struct device_graph *make_chain(struct device *device, const struct device_op *ops,
                                       uint32_t count, bool dependent_launch)
{
    struct device_node nodes[LONGEST_CHAIN] = {0};
    uint32_t indices[LONGEST_CHAIN];
    for (uint32_t i = 0; i < count; i++) {
        indices[i] = i - 1;
        nodes[i] = (struct device_node){&ops[i], i > 0, &indices[i], dependent_launch};
    }
    return must(device->ops->graph_create(device, nodes, count));
}

/* Updating a graph does not affect launches already made, so a stream needs only one chain of each
 * sort. Returns whether the chain had to be made first. */
static bool refill(struct device *device, struct stream *stream, const struct device_op *ops,
                   unsigned length)
{
    struct device_update updates[LONGEST_CHAIN];
    uint32_t count = SHORTEST_CHAIN << length;
    bool dependent_launch = true;
    for (uint32_t i = 0; i < count; i++) {
        updates[i] = (struct device_update){i, &ops[i]};
        dependent_launch &= ops[i].kernel.function->dependent_launch;
    }
    struct device_graph **chain = &stream->chains[2 * length + dependent_launch];
    bool made = !*chain;
    if (made)
        *chain = make_chain(device, ops, count, dependent_launch);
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

void chains_take(struct exec *exec, chain_list *list)
{
    for (size_t index = 0; index < MAX_STREAMS; index++) {
        struct stream *stream = &exec->streams->all[index];
        for (size_t i = 0; i < COUNT_OF(stream->chains); i++) {
            if (stream->chains[i])
                VECTOR_PUSH(list, stream->chains[i]);
            stream->chains[i] = NULL;
        }
        bursts_take(stream, list);
    }
}

void chains_destroy(struct exec *exec, chain_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        exec->device->ops->graph_destroy(exec->device, list->items[i]);
    free(list->items);
}

void chain_run(struct work *work)
{
    /* The sample includes the host's time for each call and each new node, counted here in
     * steps. */
    enum { CALL_COST = 3, MAKING_COST = 8 };
    struct exec *exec = work->exec;
    const struct steps *steps = &exec->segment.body;
    const struct device_op *op = steps->ops.items, *end = op + steps->ops.count;
    trace_push(TRACE_CHAIN);
    struct stream *stream = &exec->streams->all[assign_whole(work, steps, ANY_STREAM)];

    struct sample *sample = sample_start(work, stream->handle, NULL, steps->ops.count);
    for (size_t count; op < end; op += count, sample->count += CALL_COST) {
        if ((count = sequence_length(op, end))) {
            count = sequence_run(exec->device, stream->handle, op, count);
            continue;
        }
        count = count_kernels(op, end);
        if (count < SHORTEST_CHAIN) {
            count = 1;
            exec->device->ops->run(stream->handle, op);
            continue;
        }
        unsigned length = 0;
        while ((size_t)SHORTEST_CHAIN << (length + 1) <= count)
            length++;
        count = (size_t)SHORTEST_CHAIN << length;
        if (refill(exec->device, stream, op, length))
            sample->count += count * MAKING_COST;
        work->client->stats.graphs_refilled++;
    }
    /* Other clients' work takes turns with it, in the driver and on the device. */
    sample->count *= exec->busy_clients + (work->client->works == 0);
    exec->device->ops->record(stream->handle, sample->end);
    trace_pop();
}
