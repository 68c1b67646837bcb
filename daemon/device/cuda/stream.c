#include "daemon/device/cuda/stream.h"

#include "common/must.h"
#include "daemon/device/cuda/command.h"
#include "daemon/device/cuda/launch.h"

#include <stdlib.h>

enum { MAX_STREAMS = 1024 };

struct streams {
    struct launchers *ordinary;
    struct launchers *urgent; /* High priority never waits behind another's call to the driver. */
    struct watcher *watcher;
    struct device_stream *disposal; /* Frees events and graphs. */
    int lowest_priority, highest_priority;
    struct progress *progress; /* One for each stream, since allocating it stalls the driver. */
    bool taken[MAX_STREAMS];
};

bool streams_start(struct gpu *gpu, struct error *error)
{
    struct streams *streams = gpu->streams = must(calloc(1, sizeof *streams));
    driver.cuCtxGetStreamPriorityRange(&streams->lowest_priority, &streams->highest_priority);
    if (!driver_check(driver.cuMemHostAlloc((void **)&streams->progress,
                                            MAX_STREAMS * sizeof *streams->progress,
                                            CU_MEMHOSTALLOC_DEVICEMAP),
                      error, GPUTASK_UNAVAILABLE, "cannot share memory with the GPU"))
        return false;
    streams->watcher = watcher_start(gpu, error);
    if (streams->watcher)
        streams->ordinary = launchers_start(gpu->context, command_issue, error);
    if (streams->ordinary)
        streams->urgent = launchers_start(gpu->context, command_issue, error);
    if (streams->urgent)
        streams->disposal = must(cuda_stream_create(&gpu->device, GPUTASK_LOW));
    return streams->disposal != NULL;
}

void streams_stop(struct gpu *gpu)
{
    struct streams *streams = gpu->streams;
    if (streams->disposal)
        cuda_stream_destroy(streams->disposal);
    if (streams->urgent)
        launchers_stop(streams->urgent);
    if (streams->ordinary)
        launchers_stop(streams->ordinary);
    if (streams->watcher)
        watcher_stop(streams->watcher);
    if (streams->progress)
        driver.cuMemFreeHost(streams->progress);
    free(streams);
}

bool cuda_poll(struct device *device, struct error *error)
{
    struct gpu *gpu = gpu_of(device);
    if (atomic_load(&gpu->failed)) {
        *error = gpu->failure;
        return false;
    }
    watcher_wake(gpu->streams->watcher);
    return true;
}

static void submit(struct device_stream *stream, struct command command)
{
    *(struct command *)queue_append(&stream->lane.commands, sizeof command) = command;
    launchers_submit(stream->launchers, &stream->lane, 1);
}

static void append_op(struct device_stream *stream, struct command head, const struct device_op *op)
{
    struct op_command *command =
        queue_append(&stream->lane.commands, sizeof *command + op_values_size(op));
    command->head = head;
    op_copy(&command->op, command->values, op);
}

static int cuda_priority(const struct streams *streams, gputask_priority priority)
{
    if (priority == GPUTASK_NORMAL)
        return (streams->lowest_priority + streams->highest_priority) / 2;
    return priority == GPUTASK_HIGH ? streams->highest_priority : streams->lowest_priority;
}

struct device_stream *cuda_stream_create(struct device *device, gputask_priority priority)
{
    struct gpu *gpu = gpu_of(device);
    struct streams *streams = gpu->streams;
    size_t slot = 0;
    while (slot < MAX_STREAMS && streams->taken[slot])
        slot++;
    struct device_stream *stream =
        slot < MAX_STREAMS ? aligned_alloc(CACHE_LINE, sizeof *stream) : NULL;
    if (!stream)
        return NULL;

    streams->taken[slot] = true;
    *stream = (struct device_stream){
        .gpu = gpu,
        .launchers = priority == GPUTASK_HIGH ? streams->urgent : streams->ordinary,
        .watcher = streams->watcher,
        .progress = &streams->progress[slot],
        .priority = cuda_priority(streams, priority),
    };
    atomic_store(&stream->progress->reached, 0);
    atomic_store(&stream->progress->finished, 0);
    queue_init(&stream->lane.commands);
    /* Now, and not with its first work: the driver may wait for running kernels to do it. */
    submit(stream, (struct command){.kind = COMMAND_OPEN_STREAM});
    return stream;
}

void cuda_stream_destroy(struct device_stream *stream)
{
    struct streams *streams = stream->gpu->streams;
    streams->taken[stream->progress - streams->progress] = false;
    submit(stream, (struct command){.kind = COMMAND_FREE_STREAM});
}

void cuda_run(struct device_stream *stream, const struct device_op *op)
{
    append_op(stream, (struct command){.kind = COMMAND_RUN}, op);
    launchers_submit(stream->launchers, &stream->lane, 1);
}

void cuda_signal(struct device_stream *stream, uint64_t value)
{
    submit(stream, (struct command){.kind = COMMAND_SIGNAL, .number = value});
}

uint64_t cuda_reached(struct device_stream *stream)
{
    return atomic_load(&stream->progress->reached);
}

struct device_event *cuda_event_create(struct device *device, bool timed)
{
    (void)device;
    struct device_event *event = calloc(1, sizeof *event);
    if (event)
        event->timed = timed;
    return event;
}

void cuda_event_destroy(struct device *device, struct device_event *event)
{
    submit(gpu_of(device)->streams->disposal,
           (struct command){.kind = COMMAND_FREE_EVENT, .event = event});
}

void cuda_record(struct device_stream *stream, struct device_event *event)
{
    submit(stream,
           (struct command){.kind = COMMAND_RECORD, .number = event->records++, .event = event});
}

void cuda_wait(struct device_stream *stream, struct device_event *event)
{
    submit(stream,
           (struct command){.kind = COMMAND_WAIT, .number = event->records, .event = event});
}

uint64_t cuda_elapsed_ns(struct device *device, struct device_event *start,
                         struct device_event *end)
{
    struct gpu *gpu = gpu_enter(device);
    float milliseconds = 0;
    /* Only the driver's own query would prove that it has noticed what our signal has shown. */
    CUresult result = driver.cuEventElapsedTime(&milliseconds, start->handle, end->handle);
    if (result != CUDA_ERROR_NOT_READY)
        gpu_check(gpu, result);
    return (uint64_t)(MAX(milliseconds, 0) * 1e6);
}

void cuda_graph_destroy(struct device *device, struct device_graph *graph)
{
    submit(gpu_of(device)->streams->disposal,
           (struct command){.kind = COMMAND_FREE_GRAPH, .graph = graph});
}

void cuda_graph_launch(struct device_stream *stream, struct device_graph *graph,
                       const struct device_update *updates, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct command update = {COMMAND_UPDATE_GRAPH, updates[i].node, {.graph = graph}};
        append_op(stream, update, updates[i].op);
    }
    if (count > 0)
        launchers_submit(stream->launchers, &stream->lane, count);
    submit(stream, (struct command){.kind = COMMAND_LAUNCH_GRAPH, .graph = graph});
}
