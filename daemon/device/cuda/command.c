#include "daemon/device/cuda/command.h"

#include "daemon/device/cuda/graph.h"
#include "daemon/device/cuda/launch.h"
#include "daemon/device/cuda/printing.h"

#include <stdlib.h>

/* A driver call blocks once a hardware queue holds about 1,000 launches, which would stall the
 * launcher's other lanes. So each stream reports its progress, and its commands wait here while too
 * many are unfinished. They wait only for work that the driver already has. */
enum {
    MAX_DEPTH = 384, /* Two streams may share a hardware queue. */
    MARK_INTERVAL = 128,
    CALL_DEPTH = 32, /* A library call is many launches. */
};

static const struct device_op *op_of(const struct command *command)
{
    return &CONTAINER_OF(command, const struct op_command, head)->op;
}

static bool is_ready(const struct device_stream *stream, const struct command *command)
{
    /* To the driver, a wait refers to the last record that it has been given. */
    if ((command->kind == COMMAND_WAIT || command->kind == COMMAND_RECORD) &&
        atomic_load(&command->event->issued_records) < command->number)
        return false;
    return stream->watch.issued - atomic_load(&stream->progress->finished) < MAX_DEPTH;
}

static bool open_stream(struct device_stream *stream)
{
    if (!gpu_check(stream->gpu,
                   driver.cuStreamCreateWithPriority(&stream->watch.stream, CU_STREAM_NON_BLOCKING,
                                                     stream->priority)))
        return false;
    stream->watch.reached = &stream->progress->reached;
    watcher_add(stream->watcher, &stream->watch);
    return true;
}

static void free_stream(struct device_stream *stream)
{
    if (stream->watch.stream) {
        watcher_remove(stream->watcher, &stream->watch);
        routine_handles_clear(&stream->routines, stream->watch.stream);
        driver.cuStreamDestroy(stream->watch.stream);
    }
    queue_clear(&stream->lane.commands);
    free(stream);
}

static void free_event(struct device_event *event)
{
    if (event->handle)
        driver.cuEventDestroy(event->handle);
    free(event);
}

static void write_value(struct device_stream *stream, _Atomic uint64_t *place, uint64_t value)
{
    gpu_check(stream->gpu,
              driver.cuStreamWriteValue64(stream->watch.stream, (uintptr_t)place, value, 0));
}

static void record(struct device_stream *stream, struct device_event *event)
{
    unsigned flags = event->timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    if ((event->handle || gpu_check(stream->gpu, driver.cuEventCreate(&event->handle, flags))) &&
        gpu_check(stream->gpu, driver.cuEventRecord(event->handle, stream->watch.stream)))
        atomic_fetch_add(&event->issued_records, 1);
}

static void run(struct device_stream *stream, const struct device_op *op)
{
    struct gpu *gpu = stream->gpu;
    CUstream handle = stream->watch.stream;
    if (op->kind == DEVICE_CALL) {
        routine_run(gpu, &stream->routines, handle, &op->call);
    } else if (op->kind == DEVICE_COPY && !op->guard && !op->copy.by_kernel) {
        gpu_check(gpu, driver.cuMemcpyAsync(op->copy.to, op->copy.from, op->copy.size, handle));
    } else {
        struct launch launch;
        launch_of_op(&launch, gpu->kernels, op);
        bool cooperative =
            op->kind == DEVICE_KERNEL && (op->kernel.geometry.flags & GPUTASK_COOPERATIVE);
        gpu_check(gpu, launch_on_stream(&launch, handle, cooperative));
    }
}

/* For the commands that put work on the stream. */
static void enqueue(struct device_stream *stream, const struct command *command)
{
    /* A progress mark goes before work and never after, so none is pending after the last signal.
     */
    uint64_t issued = stream->watch.issued;
    if (issued - stream->marked >= MARK_INTERVAL) {
        write_value(stream, &stream->progress->finished, issued);
        stream->marked = issued;
    }

    CUstream handle = stream->watch.stream;
    if (command->kind == COMMAND_RUN)
        run(stream, op_of(command));
    else if (command->kind == COMMAND_SIGNAL)
        write_value(stream, &stream->progress->reached, command->number);
    else if (command->kind == COMMAND_RECORD)
        record(stream, command->event);
    else if (command->kind == COMMAND_WAIT)
        gpu_check(stream->gpu, driver.cuStreamWaitEvent(handle, command->event->handle, 0));
    else
        graph_launch(command->graph, handle);

    bool is_call = command->kind == COMMAND_RUN && op_of(command)->kind == DEVICE_CALL;
    atomic_store_explicit(&stream->watch.issued, issued + (is_call ? CALL_DEPTH : 1),
                          memory_order_release);
}

static const struct device_printer *printer_of(const struct command *command)
{
    return command->kind == COMMAND_RUN && op_of(command)->kind == DEVICE_KERNEL
               ? op_of(command)->kernel.function->printer
               : NULL;
}

static bool is_idle(const struct device_stream *stream)
{
    return driver.cuStreamQuery(stream->watch.stream) != CUDA_ERROR_NOT_READY;
}

/* The kernel stays first in its lane until it has ended, while the launcher serves other lanes. It
 * takes the turn to print only once nothing on its stream can hold it up. */
static enum lane_step run_printing(struct device_stream *stream, const struct command *command)
{
    struct gpu *gpu = stream->gpu;
    if (!stream->printing) {
        if (!is_idle(stream) || !printing_begin(gpu->printing))
            return LANE_NOT_YET;
        stream->printing = true;
        enqueue(stream, command);
    }
    if (!is_idle(stream))
        return LANE_NOT_YET;
    CUresult result = driver.cuStreamSynchronize(stream->watch.stream);
    printing_end(gpu->printing, printer_of(command));
    stream->printing = false;
    gpu_check(gpu, result);
    return LANE_ISSUED;
}

enum lane_step command_issue(struct lane *lane, const void *next)
{
    struct device_stream *stream = CONTAINER_OF(lane, struct device_stream, lane);
    const struct command *command = next;
    if (command->kind == COMMAND_FREE_STREAM) {
        free_stream(stream);
        return LANE_FREED;
    }

    /* After a failure work is dropped, signals too, so that none of it is taken for done. */
    bool working =
        !atomic_load(&stream->gpu->failing) && (stream->watch.stream || open_stream(stream));
    if (command->kind == COMMAND_FREE_GRAPH)
        graph_free(command->graph);
    else if (command->kind == COMMAND_FREE_EVENT)
        free_event(command->event);
    else if (!working || command->kind == COMMAND_OPEN_STREAM)
        return LANE_ISSUED;
    else if (command->kind == COMMAND_UPDATE_GRAPH)
        graph_update(command->graph, (uint32_t)command->number, op_of(command));
    else if (printer_of(command))
        return run_printing(stream, command);
    else if (is_ready(stream, command))
        enqueue(stream, command);
    else
        return LANE_NOT_YET;
    return LANE_ISSUED;
}
