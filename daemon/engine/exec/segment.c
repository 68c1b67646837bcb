/* Gathers steps, and hands them to an executor. A device has one segment at a time. */
#include "daemon/engine/exec/internal.h"

/* A step of slow or unknown length weighs more, so that little is on the device that a cancel
 * cannot take back, and the first samples arrive before much has been launched. */
enum { SLOW_WEIGHT = 16, TRANSFER_WEIGHT = 4 };

static struct device_op *add_step(struct steps *steps, enum device_op_kind kind,
                                  struct timing *timing)
{
    struct structure *structure = &steps->structure;
    VECTOR_PUSH(&structure->steps,
                (struct step){(uint16_t)kind, false, (uint32_t)structure->uses.count, 0});
    VECTOR_PUSH(&steps->timings, timing);
    struct device_op *op = VECTOR_EXTEND(&steps->ops, 1);
    op->kind = kind;
    op->range_count = 0;
    op->ranges = NULL;
    op->guard = 0;
    return op;
}

/* A few steps go to streams anyway, where a copy to or from the host may be launched with them. */
static bool may_join_burst(const struct work *work, enum device_op_kind kind)
{
    const struct segment *segment = &work->exec->segment;
    return kind == DEVICE_COPY && segment->graphable && segment->body.ops.count < LONGEST_BURST &&
           work->client->executor == &executors[GPUTASK_AUTO];
}

inline struct device_op *segment_step(struct work *work, enum device_op_kind kind, bool graphable,
                                      enum duration duration, struct timing *timing)
{
    struct segment *segment = &work->exec->segment;
    if (segment->body.ops.count && segment->graphable != graphable && !may_join_burst(work, kind))
        segment_flush(work);
    segment->graphable = graphable;
    segment->longest = MAX(segment->longest, duration);
    work->steps++;
    work->silent += kind == DEVICE_KERNEL || kind == DEVICE_CALL;
    bool slow = duration >= DURATION_SLOW && (!graphable || work_is_sampled(work));
    work->may_be_slow |= duration >= DURATION_SLOW;
    work->weight += slow ? SLOW_WEIGHT : 1;
    return add_step(&segment->body, kind, timing);
}

unsigned char *segment_kernel(struct work *work, const struct device_function *function,
                              const gputask_geometry *geometry, const void *values, uint32_t size,
                              enum duration duration, struct timing *timing)
{
    struct steps *body = &work->exec->segment.body;
    struct device_op *op = segment_step(work, DEVICE_KERNEL,
                                        kernel_is_graphable(function, geometry), duration, timing);
    body->structure.steps.items[body->ops.count - 1].dependent_launch = function->dependent_launch;
    op->kernel.function = function;
    op->kernel.geometry = *geometry;
    op->kernel.size = size;
    return memcpy(VECTOR_EXTEND(&body->values, size), values, size);
}

void segment_copy(struct work *work, device_address to, device_address from, uint64_t size,
                  bool with_host)
{
    work->weight += with_host ? TRANSFER_WEIGHT : 0;
    if (size == 0 || to == from) {
        segment_nothing(work);
        return;
    }
    struct device_op *op = segment_step(work, DEVICE_COPY, !with_host,
                                        with_host ? DURATION_LONG : bytes_duration(size), NULL);
    op->copy.to = to;
    op->copy.from = from;
    op->copy.size = size;
    op->copy.by_kernel = false;
}

void segment_restore(struct segment *segment, struct touch touch, device_address from,
                     uint64_t padded, bool joins)
{
    struct steps *steps = &segment->prologue;
    struct device_op *op = steps->ops.count ? &steps->ops.items[steps->ops.count - 1] : NULL;
    if (from) {
        op = add_step(steps, DEVICE_COPY, NULL);
        op->copy.to = touch.address;
        op->copy.from = from;
        op->copy.size = touch.size;
        op->copy.by_kernel = false;
    } else {
        /* New buffers tend to be neighbours, which one fill can serve. */
        const uint32_t word = sizeof(uint32_t);
        if (!op || op->kind != DEVICE_FILL || !joins ||
            op->fill.to + op->fill.count * word != touch.address) {
            op = add_step(steps, DEVICE_FILL, NULL);
            op->fill.to = touch.address;
            op->fill.count = op->fill.element = 0;
            op->fill.element_size = word;
        }
        op->fill.count += padded / word;
    }
    touch.node->pins++;
    steps_use(steps, steps->touches.count, touch.mode);
    VECTOR_PUSH(&steps->touches, touch);
}

/* Lists the memory that each kernel uses, for a test device that checks the order of accesses. */
static void list_ranges(struct steps *steps)
{
    const struct structure *structure = &steps->structure;
    VECTOR_RESERVE(&steps->ranges, structure->uses.count + 1);
    for (size_t i = 0; i < structure->uses.count; i++) {
        uint32_t use = structure->uses.items[i];
        const struct touch *touch = &steps->touches.items[use / USE_MODES];
        steps->ranges.items[i] =
            (struct device_range){touch->address, touch->size, use % USE_MODES};
    }
    for (size_t i = 0; i < steps->ops.count; i++) {
        if (steps->ops.items[i].kind == DEVICE_KERNEL) {
            steps->ops.items[i].ranges = steps->ranges.items + structure->steps.items[i].first_use;
            steps->ops.items[i].range_count = structure->steps.items[i].use_count;
        }
    }
}

/* Launches the prologue, and completes the body's ops. */
static void seal(struct work *work)
{
    struct segment *segment = &work->exec->segment;
    if (segment->prologue.ops.count)
        run_on_streams(work, &segment->prologue, false);
    steps_seal_values(&segment->body);
    if (work->exec->device->wants_ranges)
        list_ranges(&segment->body);
}

static void clear_steps(struct work *work, struct steps *steps)
{
    for (size_t i = 0; i < steps->touches.count; i++)
        VECTOR_PUSH(&work->pins, steps->touches.items[i].node);
    steps->structure.steps.count = steps->structure.uses.count = steps->touches.count = 0;
    steps->ops.count = steps->timings.count = steps->values.count = steps->names.count = 0;
}

/* Hands the pins to the work, and begins the next segment. */
static void clear(struct work *work)
{
    struct segment *segment = &work->exec->segment;
    clear_steps(work, &segment->prologue);
    clear_steps(work, &segment->body);
    segment->stamp = next_stamp();
    segment->longest = DURATION_BRIEF;
}

void segment_flush(struct work *work)
{
    seal(work);
    if (work->exec->segment.body.ops.count)
        execute(work);
    clear(work);
}

void segment_flush_whole(struct work *work, uint64_t key, struct graph **kept)
{
    seal(work);
    if (work->exec->segment.body.ops.count)
        graph_run(work, key, kept);
    else
        graph_rerun(work, *kept);
    clear(work);
}
