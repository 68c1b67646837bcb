#include "daemon/device/host/host_device.h"

#include <stdlib.h>

#include "daemon/device/host/base.h"
#include "daemon/device/host/graph.h"
#include "daemon/device/host/routines.h"
#include "daemon/device/host/stream.h"

struct host_device {
    struct host_base base;
    struct host_streams streams;
};

static void close_device(struct device *device)
{
    struct host_device *host = (struct host_device *)device;

    host_pool_destroy(host->streams.pool);
    host_base_finish(&host->base);
    free(host);
}

static bool poll_device(struct device *device, struct error *error)
{
    struct host_device *host = (struct host_device *)device;

    host_streams_flush(&host->streams);
    return host_fault_poll(&host->base.fault, error);
}

static struct device_stream *create_stream(struct device *device, gputask_priority priority)
{
    return host_stream_create(&((struct host_device *)device)->streams, priority);
}

static struct device_graph *create_graph(struct device *device, const struct device_node *nodes,
                                         uint32_t count)
{
    (void)device;
    return (struct device_graph *)host_graph_create(nodes, count);
}

static void destroy_graph(struct device *device, struct device_graph *graph)
{
    (void)device;
    host_graph_destroy((struct host_graph *)graph);
}

static const struct device_ops host_ops = {
    .close = close_device,
    .poll = poll_device,
    .memory_map = host_base_memory_map,
    .memory_share = host_base_memory_share,
    .memory_unmap = host_base_memory_unmap,
    .host_register = host_base_register,
    .host_unregister = host_base_unregister,
    .module_load = host_base_module_load,
    .module_set = host_base_module_set,
    .module_unload = host_base_module_unload,
    .function_find = host_base_function_find,
    .routines_load = host_routines_load,
    .resident_blocks = host_base_resident_blocks,
    .stream_create = create_stream,
    .stream_trim = host_stream_trim,
    .stream_destroy = host_stream_destroy,
    .run = host_stream_run,
    .signal = host_stream_signal,
    .reached = host_stream_reached,
    .event_create = host_event_create,
    .event_destroy = host_event_destroy,
    .record = host_stream_record,
    .wait = host_stream_wait,
    .elapsed_ns = host_event_elapsed_ns,
    .graph_create = create_graph,
    .graph_destroy = destroy_graph,
    .graph_launch = host_stream_launch,
};

struct device *host_device_open(struct error *error)
{
    struct host_device *host = must(malloc(sizeof *host));
    struct host_base *base = &host->base;

    host_base_init(base, &host_ops);
    struct host_pool *pool = host_pool_create(base->device.multiprocessors, &base->fault, error);
    if (!pool) {
        free(host);
        return NULL;
    }
    host_streams_init(&host->streams, pool, &base->fault);
    return &base->device;
}
