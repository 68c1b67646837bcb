/* The steps that are about to be given to an executor. The engine builds one segment at a time. */
#ifndef ENGINE_SEGMENT_H
#define ENGINE_SEGMENT_H

#include "daemon/engine/task.h"
#include "daemon/engine/timing.h"

struct flight;

/* A buffer, and the merged modes in which the steps use it. */
struct touch {
    struct buffer *buffer;
    uint8_t mode;
};

struct step {
    uint16_t kind;
    uint16_t eager;
    uint32_t first_use, use_count;
};

/* A use is the index of a touch, and a mode. */
enum { USE_MODES = 8 };

/* `list` and `uses` name no buffer and no kernel, so they are the structure of the DAG. */
struct steps {
    VECTOR(struct step) list;
    VECTOR(uint32_t) uses;
    VECTOR(struct touch) touches;
    VECTOR(struct device_op) ops;
    VECTOR(struct timing *) timings;
    VECTOR(unsigned char) values; /* Of the kernels, in order. */
    VECTOR(struct device_range) ranges;
    VECTOR(char *) names; /* span.c */
};

struct segment {
    /* The zero fills and reloads that the body needs. Only a first use needs one, so they can all
     * go first, and the body's structure is the same whether it needs them or not. */
    struct steps prologue;
    struct steps body;
    uint64_t stamp;
    bool graphable;
    enum duration longest;
};

void segment_init(struct engine *engine);
void segment_free(struct segment *segment);

/* Whether the times of its kernels come to be known, where they can go into graphs. */
bool client_is_sampled(const struct client *client);
/* Adds a step to the body. A body is graphable or not as a whole, so this may launch the last. */
struct device_op *segment_step(struct flight *flight, enum device_op_kind kind, bool graphable,
                               enum duration duration, struct timing *timing);

/* Returns the index of its touch. */
static inline uint32_t segment_touch(struct segment *segment, struct buffer *buffer, unsigned mode)
{
    struct steps *body = &segment->body;
    if (buffer->in_segment.stamp != segment->stamp) {
        buffer->in_segment = (struct listing){segment->stamp, (uint32_t)body->touches.count};
        buffer->pins++;
        VECTOR_PUSH(&body->touches, (struct touch){buffer, 0});
    }
    struct touch *touch = &body->touches.items[buffer->in_segment.index];
    touch->mode = modes_merge(touch->mode, mode);
    if (mode != GPUTASK_READ)
        buffer->on_host = false;
    return buffer->in_segment.index;
}

/* By the last step. */
static inline void segment_use(struct segment *segment, struct buffer *buffer, unsigned mode)
{
    uint32_t use = segment_touch(segment, buffer, mode) * USE_MODES + mode;
    VECTOR_PUSH(&segment->body.uses, use);
    segment->body.list.items[segment->body.list.count - 1].use_count++;
}

/* Adds to the prologue what makes a buffer's device memory hold its contents. */
void segment_restore(struct segment *segment, struct buffer *buffer);

/* Launches the prologue, and points the body's ops at their values. */
void segment_seal(struct flight *flight);
/* Hands the pins to the flight, and begins the next segment. */
void segment_clear(struct flight *flight);
/* Those two, and between them the executor. */
void segment_flush(struct flight *flight);

void steps_seal_values(struct steps *steps);
void steps_free(struct steps *steps);

#endif
