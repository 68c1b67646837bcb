/* Launches a few steps that follow each other on one stream, a *burst*, as one small graph. The
 * driver takes half as long to update and launch such a graph as to launch a single kernel, and the
 * work starts sooner. Updating is that cheap only while each node keeps its function, so a stream
 * keeps a graph for each list of functions that comes often. */
#include "daemon/engine/exec/internal.h"

/* Building a graph costs as much as this many launches of it save. */
enum { FAMILIAR = 8 };

static bool is_graphable(const struct device_op *op)
{
    if (op->kind == DEVICE_KERNEL)
        return kernel_is_graphable(op->kernel.function, &op->kernel.geometry);
    return op->kind == DEVICE_FILL || (op->kind == DEVICE_COPY && op->copy.by_kernel);
}

size_t burst_length(const struct exec *exec, const struct steps *steps, size_t first)
{
    const struct stream_op *planned = exec->assigner->ops.items;
    size_t end = first;
    while (end < steps->ops.count && end - first < LONGEST_BURST &&
           is_graphable(&steps->ops.items[end])) {
        if (end > first && (fence_stream(planned[end].at) != fence_stream(planned[first].at) ||
                            planned[end].wait_count || planned[end - 1].event))
            break;
        /* Under a time limit, a signal follows each kernel. */
        if (steps->ops.items[end++].kind == DEVICE_KERNEL && exec->watched)
            break;
    }
    return end - first;
}

static struct burst_key key_of(const struct device_op *ops, size_t count)
{
    struct burst_key key = {0};
    for (size_t i = 0; i < count; i++)
        key.nodes[i] =
            ops[i].kind == DEVICE_KERNEL ? (uintptr_t)ops[i].kernel.function : ops[i].kind;
    return key;
}

/* The stream's entry for the key. A new one replaces the least recently used, unless the device
 * still has that one's graph; then the result is NULL. */
static struct burst *find(struct exec *exec, struct stream *stream, const struct burst_key *key)
{
    struct burst *oldest = stream->bursts;
    for (struct burst *burst = oldest; burst < stream->bursts + BURSTS; burst++) {
        if (memcmp(&burst->key, key, sizeof *key) == 0)
            return burst;
        if (burst->used < oldest->used)
            oldest = burst;
    }
    if (oldest->graph && oldest->used > stream->reached)
        return NULL;
    if (oldest->graph)
        exec->device->ops->graph_destroy(exec->device, oldest->graph);
    *oldest = (struct burst){.key = *key};
    return oldest;
}

static struct device_graph *make_graph(struct device *device, const struct device_op *ops,
                                       uint32_t count)
{
    struct device_node nodes[LONGEST_BURST];
    uint32_t before[LONGEST_BURST];
    for (uint32_t i = 0; i < count; i++) {
        bool is_dependent =
            ops[i].kind == DEVICE_KERNEL && ops[i].kernel.function->dependent_launch;
        before[i] = i - 1;
        nodes[i] = (struct device_node){&ops[i], i > 0, &before[i], is_dependent};
    }
    return must(device->ops->graph_create(device, nodes, count));
}

void burst_run(struct exec *exec, const struct device_op *ops, size_t count, fence last)
{
    struct device *device = exec->device;
    struct stream *stream = &exec->streams->all[fence_stream(last)];
    const struct burst_key key = key_of(ops, count);
    struct burst *burst = find(exec, stream, &key);
    if (burst)
        burst->used = last;
    if (!burst || (!burst->graph && ++burst->sightings < FAMILIAR)) {
        for (size_t i = 0; i < count; i++)
            device->ops->run(stream->handle, &ops[i]);
        return;
    }
    struct device_update updates[LONGEST_BURST];
    uint32_t updated = 0;
    if (!burst->graph)
        burst->graph = make_graph(device, ops, (uint32_t)count);
    else
        for (; updated < count; updated++)
            updates[updated] = (struct device_update){updated, &ops[updated]};
    device->ops->graph_launch(stream->handle, burst->graph, updates, updated);
}

void bursts_take(struct stream *stream, chain_list *list)
{
    for (struct burst *burst = stream->bursts; burst < stream->bursts + BURSTS; burst++) {
        if (burst->graph)
            VECTOR_PUSH(list, burst->graph);
        if (burst->used)
            *burst = (struct burst){0};
    }
}
