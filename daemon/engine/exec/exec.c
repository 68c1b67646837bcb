/* The life of a device's executors, and of each work. */
#include "daemon/engine/exec/internal.h"

void exec_init(struct exec *exec, struct device *device)
{
    *exec = (struct exec){.device = device, .segment.stamp = next_stamp()};
    exec->assigner = must(calloc(1, sizeof *exec->assigner));
    exec->graphs = must(calloc(1, sizeof *exec->graphs));
    trace_init();
    streams_init(exec);
}

void exec_free(struct exec *exec)
{
    exec_trim(exec, false);
    streams_free(exec);
    free(exec->graphs->updates.items);
    free(exec->graphs);
    free(exec->assigner->ops.items);
    free(exec->assigner->waits.items);
    free(exec->assigner);
    steps_free(&exec->segment.prologue);
    steps_free(&exec->segment.body);
}

void exec_trim(struct exec *exec, bool keep_chains)
{
    const struct device_ops *ops = exec->device->ops;
    for (size_t index = 0; ops->stream_trim && index < MAX_STREAMS; index++)
        ops->stream_trim(exec->streams->all[index].handle);
    chain_list chains = {0};
    if (!keep_chains)
        chains_take(exec, &chains);
    chains_destroy(exec, &chains);
}

void exec_forget(struct exec *exec, struct exec_client *client)
{
    if (client->epoch)
        exec->device->ops->event_destroy(exec->device, client->epoch);
    graphs_forget(exec, false);
}

void work_open(struct work *work, struct exec *exec, struct exec_client *client,
               gputask_priority priority, const char *label)
{
    work->exec = exec;
    work->client = client;
    work->priority = priority;
    work->serial = next_stamp();
    work->weight = work->steps = work->silent = work->streams = 0;
    work->untimed = work->may_be_slow = false;
    work->range = trace_begin(label);
}

void work_await(struct work *work, fence until)
{
    unsigned index = fence_stream(until);
    struct waiter *waiter = &work->waiters[index];
    if (exec_has_reached(work->exec, until))
        return;
    if (!(work->awaited & stream_bit(index)) || until > waiter->until)
        *waiter = (struct waiter){.work = work, .until = until};
    work->awaited |= stream_bit(index);
}

void work_await_node(struct work *work, const struct dep_node *node, unsigned mode)
{
    size_t count;
    const fence *fences = history_before(&node->history, mode, &count);
    for (size_t i = 0; i < count; i++)
        work_await(work, fences[i]);
}

bool work_launch(struct work *work)
{
    struct exec *exec = work->exec;
    segment_flush(work);
    FOR_EACH_STREAM (index, work->streams) {
        stream_signal(exec, exec->streams->all[index].tail);
        work_await(work, exec->streams->all[index].tail);
    }
    FOR_EACH_STREAM (index, work->awaited)
        stream_watch(exec->streams, &work->waiters[index]);
    exec->busy_clients += work->client->works++ == 0;
    return work->awaited;
}

uint64_t work_progress(const struct work *work)
{
    uint64_t progress = work->serial;
    FOR_EACH_STREAM (index, work->awaited)
        progress += work->exec->streams->all[index].reached;
    return progress;
}

void work_retire(struct work *work, const struct engine_events *events, void *owner)
{
    work->exec->busy_clients -= --work->client->works == 0;
    for (size_t i = 0; !work->untimed && i < work->samples.count; i++)
        sample_learn(work, &work->samples.items[i]);
    for (size_t i = 0; i < work->graphs.count; i++)
        graph_release(work->exec, work->graphs.items[i]);
    work->samples.count = work->graphs.count = 0;
    spans_report(work, events, owner);
    events_return(work);
    trace_end(work->range);
}

void work_free(struct work *work)
{
    free(work->pins.items);
    free(work->events[false].items);
    free(work->events[true].items);
    free(work->graphs.items);
    free(work->samples.items);
    free(work->spans.items);
}
