/* The executors: the ways in which a segment can reach the device.
 *
 * `stream` launches each step, and `graph` always makes a graph. `auto` uses streams for few or
 * slow steps, a cached graph for a segment that keeps coming back, and a chain for other brief
 * kernels. */
#include "daemon/engine/exec/internal.h"

enum {
    FEW_STEPS = 8, /* Fewer are launched in bursts, and not sampled. */
    MAX_SAMPLES = 16,
    /* Building a graph costs about 10 us a step, so a segment must first be seen this often. The
     * second figure is for one whose arguments change: patching it saves little over a chain. */
    FAMILIAR = 3,
    VERY_FAMILIAR = 16,
};

/* Each function and grid is sampled about once in a work. */
static bool wants_sample(const struct work *work, struct timing *timing, uint64_t blocks)
{
    uint64_t key = work->serial << 32 ^ blocks;
    if (work->samples.count >= MAX_SAMPLES || timing->sampled == key)
        return false;
    timing->sampled = key;
    return true;
}

void run_on_streams(struct work *work, struct steps *steps, bool sample)
{
    struct exec *exec = work->exec;
    bool has_bursts = work->client->executor->uses_graphs && steps->ops.count < FEW_STEPS;
    trace_push(TRACE_STREAMS);
    assign_steps(work, steps);
    for (size_t i = 0; i < steps->ops.count; i++) {
        const struct device_op *op = &steps->ops.items[i];
        struct timing *timing = sample ? steps->timings.items[i] : NULL;
        uint64_t blocks = timing ? geometry_blocks(&op->kernel.geometry) : 0;
        const struct stream_op *planned = &exec->assigner->ops.items[i];
        struct device_stream *stream = stream_op_begin(exec, planned);
        const struct sample *taken = timing && wants_sample(work, timing, blocks)
                                         ? sample_start(work, stream, timing, blocks)
                                         : NULL;
        size_t burst = has_bursts ? burst_length(exec, steps, i) : 0;
        if (work->client->traced) {
            span_run(work, steps, i, stream);
        } else if (burst > 0) {
            burst_run(exec, op, burst, planned[burst - 1].at);
            i += burst - 1, op += burst - 1, planned += burst - 1;
        } else {
            exec->device->ops->run(stream, op);
        }
        if (taken)
            exec->device->ops->record(stream, taken->end);
        if (planned->event)
            exec->device->ops->record(stream, planned->event);
        /* Signal progress, so that a long queue is not mistaken for a kernel that never ends. */
        bool may_not_end = op->kind == DEVICE_KERNEL || op->kind == DEVICE_CALL;
        if ((may_not_end && exec->watched) || (sample && exec->segment.longest >= DURATION_SLOW)) {
            stream_signal(exec, planned->at);
            work->silent -= may_not_end;
        }
    }
    trace_pop();
}

static void run_streams(struct work *work)
{
    struct steps *body = &work->exec->segment.body;
    run_on_streams(work, body, body->ops.count >= FEW_STEPS);
}

static void run_graph(struct work *work)
{
    graph_run(work, steps_hash_structure(&work->exec->segment.body), NULL);
}

/* Brief kernels go to a graph that has had the same arguments before, or else to a chain. */
static void run_brief(struct work *work, uint64_t structure)
{
    const struct steps *body = &work->exec->segment.body;
    if (graph_run_if_familiar(work, hash_word(structure, steps_hash_contents(body)), FAMILIAR))
        return;
    /* Steps on so few buffers are close to a chain already, so patching their own gains nothing. */
    if (body->touches.count < FEW_STEPS || !graph_run_if_familiar(work, structure, VERY_FAMILIAR))
        chain_run(work);
}

static void run_auto(struct work *work)
{
    struct exec_client *client = work->client;
    const struct segment *segment = &work->exec->segment;
    if (segment->body.ops.count < FEW_STEPS || segment->longest >= DURATION_SLOW) {
        run_streams(work);
        return;
    }
    bool brief = segment->longest == DURATION_BRIEF && client->chain_backoff == 0;
    client->chain_backoff -= client->chain_backoff > 0;
    if (brief && is_one_sequence(&segment->body)) {
        chain_run(work);
        return;
    }
    uint64_t structure = steps_hash_structure(&segment->body);
    if (brief)
        run_brief(work, structure);
    else if (!graph_run_if_familiar(work, structure, FAMILIAR))
        run_streams(work);
}

/* `auto` begins a batch with a short segment, so that the device starts early. `graph` does not
 * shorten its segments for slow kernels, so it may have fewer on the device. */
const struct executor executors[] = {
    [GPUTASK_AUTO] = {run_auto, true, true, 64, 4 * SEGMENT_STEPS},
    [GPUTASK_STREAM] = {run_streams, false, true, SEGMENT_STEPS, 4 * SEGMENT_STEPS},
    [GPUTASK_GRAPH] = {run_graph, true, false, SEGMENT_STEPS, 2 * SEGMENT_STEPS},
};

void execute(struct work *work)
{
    const struct segment *segment = &work->exec->segment;
    /* A graph shows progress only at its end, which a time limit may not wait for. */
    bool may_seem_stuck = work->exec->watched && segment->longest >= DURATION_SLOW &&
                          segment->body.ops.count > ACCOUNT_MAX_UNSEEN;
    if (segment->graphable && !may_seem_stuck)
        work->client->executor->run(work);
    else
        run_streams(work);
}
