#include "daemon/engine/segment.h"

#include "daemon/engine/executor.h"
#include "daemon/engine/state.h"

/* A step of slow or unknown length weighs more, so that little is on the device that a cancel
 * cannot take back, and the first samples arrive before much has been launched. */
enum { HEAVY = 16 };

void segment_init(struct engine *engine)
{
    struct segment *segment = &engine->segment;
    segment->stamp = ++engine->stamps;
    segment->longest = DURATION_BRIEF;
}

void steps_free(struct steps *steps)
{
    free(steps->list.items);
    free(steps->uses.items);
    free(steps->touches.items);
    free(steps->ops.items);
    free(steps->timings.items);
    free(steps->values.items);
    free(steps->ranges.items);
    free(steps->names.items);
}

void segment_free(struct segment *segment)
{
    steps_free(&segment->prologue);
    steps_free(&segment->body);
}

static struct device_op *add_step(struct steps *steps, enum device_op_kind kind,
                                  struct timing *timing)
{
    VECTOR_PUSH(&steps->list, (struct step){(uint16_t)kind, false, (uint32_t)steps->uses.count, 0});
    VECTOR_PUSH(&steps->timings, timing);
    struct device_op *op = VECTOR_EXTEND(&steps->ops, 1);
    op->kind = kind;
    op->range_count = 0;
    op->ranges = NULL;
    op->guard = 0;
    return op;
}

bool client_is_sampled(const struct client *client)
{
    return client->executor != GPUTASK_GRAPH || client->engine->watched;
}

struct device_op *segment_step(struct flight *flight, enum device_op_kind kind, bool graphable,
                               enum duration duration, struct timing *timing)
{
    struct client *client = flight->client;
    struct segment *segment = &client->engine->segment;
    if (segment->body.list.count && segment->graphable != graphable)
        segment_flush(flight);
    segment->graphable = graphable;
    segment->longest = MAX(segment->longest, duration);
    flight->steps++;
    flight->silent += kind == DEVICE_KERNEL || kind == DEVICE_CALL;
    bool never_sampled = graphable && !client_is_sampled(client);
    flight->weight += duration >= DURATION_SLOW && !never_sampled ? HEAVY : 1;
    return add_step(&segment->body, kind, timing);
}

void segment_restore(struct segment *segment, struct buffer *buffer)
{
    struct steps *steps = &segment->prologue;
    struct device_op *op = steps->ops.count ? &steps->ops.items[steps->ops.count - 1] : NULL;
    if (buffer->on_host) {
        op = add_step(steps, DEVICE_COPY, NULL);
        op->copy.to = buffer->address;
        op->copy.from = buffer->host_block->address;
        op->copy.size = buffer->size;
    } else {
        /* New buffers tend to be neighbours, which one fill can serve. */
        const uint32_t word = sizeof(uint32_t);
        if (!op || op->kind != DEVICE_FILL || !buffer->device_block->lower ||
            op->fill.to + op->fill.count * word != buffer->address) {
            op = add_step(steps, DEVICE_FILL, NULL);
            op->fill.to = buffer->address;
            op->fill.count = op->fill.element = 0;
            op->fill.element_size = word;
        }
        op->fill.count += pool_round(buffer->size) / word;
    }
    buffer->pins++;
    VECTOR_PUSH(&steps->uses, (uint32_t)steps->touches.count * USE_MODES + GPUTASK_WRITE);
    VECTOR_PUSH(&steps->touches, (struct touch){buffer, GPUTASK_WRITE});
    steps->list.items[steps->list.count - 1].use_count++;
}

void steps_seal_values(struct steps *steps)
{
    size_t offset = 0;
    for (size_t i = 0; i < steps->ops.count; i++) {
        struct device_op *op = &steps->ops.items[i];
        if (op->kind == DEVICE_KERNEL) {
            op->kernel.values = steps->values.items + offset;
            offset += op->kernel.size;
        }
    }
}

/* What other ops touch stands in the ops themselves. */
static void seal_ranges(struct steps *steps)
{
    VECTOR_RESERVE(&steps->ranges, steps->uses.count + 1);
    for (size_t i = 0; i < steps->uses.count; i++) {
        uint32_t use = steps->uses.items[i];
        const struct buffer *buffer = steps->touches.items[use / USE_MODES].buffer;
        steps->ranges.items[i] =
            (struct device_range){buffer->address, buffer->size, use % USE_MODES};
    }
    for (size_t i = 0; i < steps->list.count; i++) {
        if (steps->ops.items[i].kind == DEVICE_KERNEL) {
            steps->ops.items[i].ranges = steps->ranges.items + steps->list.items[i].first_use;
            steps->ops.items[i].range_count = steps->list.items[i].use_count;
        }
    }
}

void segment_seal(struct flight *flight)
{
    struct engine *engine = flight->client->engine;
    struct segment *segment = &engine->segment;
    if (segment->prologue.list.count)
        execute_on_streams(flight, &segment->prologue, false);
    steps_seal_values(&segment->body);
    if (engine->device->wants_ranges)
        seal_ranges(&segment->body);
}

static void clear(struct flight *flight, struct steps *steps)
{
    for (size_t i = 0; i < steps->touches.count; i++) {
        VECTOR_PUSH(&flight->pins, steps->touches.items[i].buffer);
        memory_touch(steps->touches.items[i].buffer);
    }
    steps->list.count = steps->uses.count = steps->touches.count = 0;
    steps->ops.count = steps->timings.count = steps->values.count = steps->names.count = 0;
}

void segment_clear(struct flight *flight)
{
    struct engine *engine = flight->client->engine;
    clear(flight, &engine->segment.prologue);
    clear(flight, &engine->segment.body);
    segment_init(engine);
}

void segment_flush(struct flight *flight)
{
    segment_seal(flight);
    if (flight->client->engine->segment.body.list.count)
        execute(flight);
    segment_clear(flight);
}
