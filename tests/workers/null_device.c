#include "tests/workers/null_device.h"

#include <stdlib.h>

#include "daemon/device/host/base.h"

/* Most calls here have nothing to do with what they are given. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

enum { ELAPSED_NS = 2000 };

struct device_stream {
    uint64_t reached;
};

static void close_device(struct device *device)
{
    host_base_finish((struct host_base *)device);
    free(device);
}

static bool succeed(struct device *device, struct error *error)
{
    return true;
}

static struct device_stream *create_stream(struct device *device, gputask_priority priority)
{
    return calloc(1, sizeof(struct device_stream));
}

static void destroy_stream(struct device_stream *stream)
{
    free(stream);
}

static void run(struct device_stream *stream, const struct device_op *op)
{
    if (op->kind == DEVICE_CALL && routine_has_status(&routines[op->call.routine]))
        *op->call.status = 0;
}

static void signal_stream(struct device_stream *stream, uint64_t value)
{
    stream->reached = value;
}

static uint64_t reached(struct device_stream *stream)
{
    return stream->reached;
}

static struct device_event *create_event(struct device *device, bool timed)
{
    return malloc(1);
}

static void destroy_event(struct device *device, struct device_event *event)
{
    free(event);
}

static void ignore_event(struct device_stream *stream, struct device_event *event)
{
}

static uint64_t elapsed_ns(struct device *device, struct device_event *start,
                           struct device_event *end)
{
    return ELAPSED_NS;
}

static struct device_graph *create_graph(struct device *device, const struct device_node *nodes,
                                         uint32_t count)
{
    return malloc(1);
}

static void destroy_graph(struct device *device, struct device_graph *graph)
{
    free(graph);
}

static void launch_graph(struct device_stream *stream, struct device_graph *graph,
                         const struct device_update *updates, uint32_t count)
{
}

static const struct device_ops null_ops = {
    .close = close_device,
    .poll = succeed,
    .memory_map = host_base_memory_map,
    .memory_share = host_base_memory_share,
    .memory_unmap = host_base_memory_unmap,
    .host_register = host_base_register,
    .host_unregister = host_base_unregister,
    .module_load = host_base_module_load,
    .module_set = host_base_module_set,
    .module_unload = host_base_module_unload,
    .function_find = host_base_function_find,
    .routines_load = succeed,
    .resident_blocks = host_base_resident_blocks,
    .stream_create = create_stream,
    .stream_destroy = destroy_stream,
    .run = run,
    .signal = signal_stream,
    .reached = reached,
    .event_create = create_event,
    .event_destroy = destroy_event,
    .record = ignore_event,
    .wait = ignore_event,
    .elapsed_ns = elapsed_ns,
    .graph_create = create_graph,
    .graph_destroy = destroy_graph,
    .graph_launch = launch_graph,
};

struct device *null_device_open(struct error *error)
{
    struct host_base *base = must(malloc(sizeof *base));

    host_base_init(base, &null_ops);
    base->device.polled = true;
    return &base->device;
}

// NOLINTEND(misc-unused-parameters)
