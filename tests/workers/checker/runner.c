#include "tests/workers/checker/runner.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/device/host/op.h"
#include "tests/workers/checker/graph.h"

enum { MAX_BURST_LOG2 = 10 };

struct command *runner_add(struct device_stream *stream, enum command_kind kind,
                           const struct device_op *op)
{
    struct command *command = must(calloc(1, sizeof *command + (op ? host_op_extra(op) : 0)));

    command->kind = kind;
    command->sequence = stream->checker->submitted++;
    if (op)
        host_op_copy(&command->op, command->extra, op);
    DL_APPEND(stream->commands, command);
    stream->clock.at[stream->lane]++;
    return command;
}

static bool is_ready(const struct device_stream *stream)
{
    const struct command *next = stream->commands;

    return next && next->awaited.position <= stream->checker->streams[next->awaited.lane].done;
}

static struct device_stream *choose(struct checker *checker)
{
    struct device_stream *ready[CHECKER_MAX_STREAMS], *oldest = NULL;
    size_t count = 0;

    for (uint32_t lane = 0; lane < checker->lanes; lane++) {
        struct device_stream *stream = &checker->streams[lane];
        if (!is_ready(stream))
            continue;
        ready[count++] = stream;
        if (!oldest || stream->commands->sequence < oldest->commands->sequence)
            oldest = stream;
    }
    if (count == 0 || checker->settings.single_queue)
        return oldest;
    return ready[checker_random(&checker->order_random) % count];
}

/* Does the stream's next command, or one node of it. */
static void step(struct checker *checker, struct device_stream *stream)
{
    struct device *device = &checker->base.device;
    struct command *command = stream->commands;
    const struct device_op *op = NULL;

    if (command->kind == COMMAND_RUN) {
        op = &command->op;
    } else if (command->kind == COMMAND_UPDATE) {
        host_graph_update(command->graph->runnable, command->node, &command->op);
    } else if (command->kind == COMMAND_LAUNCH) {
        if (!command->begun)
            checker_graph_begin(checker, command->graph);
        command->begun = true;
        op = host_graph_next(command->graph->runnable);
    }
    if (op) {
        pthread_mutex_unlock(&checker->lock);
        host_op_run(op, &checker->base.fault);
        pthread_mutex_lock(&checker->lock);
        if (command->kind == COMMAND_LAUNCH)
            return;
    }
    stream->done++;
    if (command->kind == COMMAND_SIGNAL && !device->polled)
        device->wake(device->wake_context);
    DL_DELETE(stream->commands, command);
    free(command);
}

/* Mostly small, and now and then large. */
static uint64_t burst(struct checker *checker)
{
    return 1 + checker_random(&checker->order_random) %
                   (1 << checker_random(&checker->order_random) % (MAX_BURST_LOG2 + 1));
}

/* Lets one stream get ahead of the others. False if none can advance. */
static bool advance(struct checker *checker)
{
    struct device_stream *stream = checker->base.fault.happened ? NULL : choose(checker);

    if (!stream)
        return false;
    uint64_t steps = checker->settings.single_queue ? 1 : 1 + burst(checker) / 16;
    while (steps-- > 0 && is_ready(stream) && !checker->base.fault.happened)
        step(checker, stream);
    return true;
}

void runner_release(struct checker *checker)
{
    pthread_cond_signal(&checker->work_added);
}

void runner_poll(struct checker *checker)
{
    if (!checker->settings.stall) {
        runner_release(checker);
        return;
    }
    for (uint64_t left = burst(checker); left > 0 && advance(checker);)
        left--;
}

static void *serve(void *context)
{
    struct checker *checker = checker_enter_blocking(context);

    while (!checker->closing)
        if (checker->settings.stall || !advance(checker))
            pthread_cond_wait(&checker->work_added, &checker->lock);
    checker_leave(checker);
    return NULL;
}

bool runner_start(struct checker *checker, struct error *error)
{
    int cause = pthread_create(&checker->runner, NULL, serve, checker);

    return cause == 0 || error_set(error, GPUTASK_UNAVAILABLE,
                                   "checking device: cannot start a thread: %s", strerror(cause));
}

void runner_stop(struct checker *checker)
{
    struct command *command, *next;

    pthread_mutex_lock(&checker->lock);
    checker->closing = true;
    runner_release(checker);
    pthread_mutex_unlock(&checker->lock);
    pthread_join(checker->runner, NULL);
    for (uint32_t lane = 0; lane < checker->lanes; lane++)
        DL_FOREACH_SAFE (checker->streams[lane].commands, command, next)
            free(command);
}
