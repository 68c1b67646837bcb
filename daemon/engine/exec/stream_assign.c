/* Puts work on streams, with no more waits than its dependencies need.
 *
 * Each stream has a vector clock, which says how far it is known to follow every other. A wait that
 * the clock implies is dropped. A whole segment is planned before any of it is issued, so that an
 * event is recorded only where something waits. */
#include "daemon/engine/exec/internal.h"

/* The latest unfinished fence on each stream that an op must follow. */
struct needs {
    uint64_t streams;
    fence latest[MAX_STREAMS];
};

static void need(struct needs *needs, const struct streams *streams, const struct dep_node *node,
                 unsigned mode)
{
    size_t count;
    const fence *fences = history_before(&node->history, mode, &count);
    for (size_t i = 0; i < count; i++) {
        unsigned index = fence_stream(fences[i]);
        if (fences[i] <= streams->all[index].reached)
            continue;
        if (!(needs->streams & stream_bit(index)) || fences[i] > needs->latest[index])
            needs->latest[index] = fences[i];
        needs->streams |= stream_bit(index);
    }
}

/* A step goes on a stream whose last step it depends on, which saves a wait. Of several such
 * streams it takes the one with the oldest step, and leaves the others to the next steps. */
static unsigned choose(const struct work *work, const struct needs *needs, bool is_call)
{
    uint64_t among = streams_of(work->priority, is_call);
    const struct streams *streams = work->exec->streams;
    fence oldest = UINT64_MAX;
    FOR_EACH_STREAM (index, needs->streams & among)
        if (needs->latest[index] == streams->all[index].tail)
            oldest = MIN(oldest, needs->latest[index]);
    return oldest == UINT64_MAX ? stream_choose(work, among) : fence_stream(oldest);
}

/* A copy or a fill that takes no longer than a few launches. */
static bool is_light(const struct device_op *op)
{
    const uint64_t most = 512 << 10;
    return op->kind == DEVICE_COPY
               ? op->copy.size <= most
               : op->kind == DEVICE_FILL && op->fill.count * op->fill.element_size <= most;
}

/* A step that depends on nothing may as well follow small copies and fills. They are likely to meet
 * in a later step, and a second stream would cost an event, a wait and a signal. */
static bool may_follow_light(const struct work *work, const struct device_op *op)
{
    fence light = work->exec->assigner->light;
    uint64_t among = streams_of(work->priority, op->kind == DEVICE_CALL) & work->client->streams;
    return (among & stream_bit(fence_stream(light))) &&
           work->exec->streams->all[fence_stream(light)].tail == light;
}

static struct entry *entry_of(struct exec *exec, unsigned index)
{
    struct assigner *assigner = exec->assigner;
    if (!(assigner->entered & stream_bit(index)))
        assigner->entries[index] = (struct entry){exec->streams->all[index].tail, NULL};
    assigner->entered |= stream_bit(index);
    return &assigner->entries[index];
}

static void follow(struct work *work, struct stream *stream, fence before)
{
    struct exec *exec = work->exec;
    struct assigner *assigner = exec->assigner;
    struct device_event *event;
    if (fence_position(before) >= assigner->first_position) {
        struct stream_op *op =
            &assigner->ops.items[fence_position(before) - assigner->first_position];
        if (!op->event)
            op->event = event_borrow(work, false);
        event = op->event;
        for (unsigned index = 0; index < MAX_STREAMS; index++)
            stream->seen[index] = MAX(stream->seen[index], op->seen[index]);
    } else {
        unsigned index = fence_stream(before);
        struct entry *entry = entry_of(exec, index);
        if (!entry->event) {
            entry->event = event_borrow(work, false);
            exec->device->ops->record(exec->streams->all[index].handle, entry->event);
        }
        event = entry->event;
        stream->seen[index] = entry->tail;
    }
    VECTOR_PUSH(&assigner->waits, event);
    work->client->stats.edges++;
}

static fence plan_op(struct work *work, struct needs *needs, unsigned chosen)
{
    struct exec *exec = work->exec;
    struct assigner *assigner = exec->assigner;
    struct stream *stream = &exec->streams->all[chosen];

    /* The latest first, since it may imply the others. */
    size_t first_wait = assigner->waits.count;
    for (;;) {
        fence latest = 0;
        FOR_EACH_STREAM (index, needs->streams)
            if (needs->latest[index] > stream->seen[index])
                latest = MAX(latest, needs->latest[index]);
        if (!latest)
            break;
        follow(work, stream, latest);
    }

    entry_of(exec, chosen);
    fence at = stream_extend(work, chosen);
    struct stream_op *op = VECTOR_EXTEND(&assigner->ops, 1);
    op->at = at;
    op->first_wait = (uint32_t)first_wait;
    op->wait_count = (uint32_t)(assigner->waits.count - first_wait);
    op->event = NULL;
    memcpy(op->seen, stream->seen, sizeof op->seen);
    return at;
}

/* Whether the stream's last step follows all other work on the device. */
static bool is_alone(const struct streams *streams, const struct stream *stream)
{
    FOR_EACH_STREAM (index, streams->busy)
        if (streams->all[index].tail > MAX(streams->all[index].reached, stream->seen[index]))
            return false;
    return true;
}

static fence plan_step(struct work *work, struct needs *needs, struct device_op *op)
{
    struct assigner *assigner = work->exec->assigner;
    bool is_free = needs->streams == 0;
    fence at = plan_op(work, needs,
                       is_free && may_follow_light(work, op)
                           ? fence_stream(assigner->light)
                           : choose(work, needs, op->kind == DEVICE_CALL));
    if (is_free && is_light(op))
        assigner->light = at;
    /* A kernel would have to wait for room beside other kernels, which a copy engine need not. */
    const struct streams *streams = work->exec->streams;
    if (op->kind == DEVICE_COPY && is_light(op) && !work->client->traced)
        op->copy.by_kernel = is_alone(streams, &streams->all[fence_stream(at)]);
    return at;
}

static void begin(struct exec *exec)
{
    struct assigner *assigner = exec->assigner;
    assigner->first_position = fence_position(exec->last_fence) + 1;
    assigner->ops.count = assigner->waits.count = 0;
    assigner->entered = 0;
}

void assign_steps(struct work *work, struct steps *steps)
{
    struct exec *exec = work->exec;
    const struct touch *touches = steps->touches.items;
    const uint32_t *uses = steps->structure.uses.items;
    struct needs needs;
    begin(exec);
    for (size_t i = 0; i < steps->structure.steps.count; i++) {
        uint32_t first = steps->structure.steps.items[i].first_use;
        uint32_t end = first + steps->structure.steps.items[i].use_count;
        needs.streams = 0;
        for (uint32_t u = first; u < end; u++)
            need(&needs, exec->streams, touches[uses[u] / USE_MODES].node, uses[u] % USE_MODES);
        fence at = plan_step(work, &needs, &steps->ops.items[i]);
        for (uint32_t u = first; u < end; u++)
            history_add(&touches[uses[u] / USE_MODES].node->history, uses[u] % USE_MODES, at);
    }
}

struct device_stream *stream_op_begin(struct exec *exec, const struct stream_op *op)
{
    struct device_stream *stream = exec->streams->all[fence_stream(op->at)].handle;
    for (uint32_t i = 0; i < op->wait_count; i++)
        exec->device->ops->wait(stream, exec->assigner->waits.items[op->first_wait + i]);
    return stream;
}

unsigned assign_whole(struct work *work, const struct steps *steps, unsigned index)
{
    struct exec *exec = work->exec;
    const struct touch *touches = steps->touches.items;
    struct needs needs;
    needs.streams = 0;
    begin(exec);
    for (size_t i = 0; i < steps->touches.count; i++)
        need(&needs, exec->streams, touches[i].node, touches[i].mode);
    fence at = plan_op(work, &needs, index == ANY_STREAM ? choose(work, &needs, false) : index);
    for (size_t i = 0; i < steps->touches.count; i++)
        history_add(&touches[i].node->history, touches[i].mode, at);
    stream_op_begin(exec, exec->assigner->ops.items);
    return fence_stream(at);
}
