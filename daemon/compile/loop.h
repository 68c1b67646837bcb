/* Turns a loop of small maps into one kernel, which runs pass after pass.
 *
 * Between two kernels the device is idle for longer than a small map takes. A *loop kernel* has a
 * barrier there instead, and only where one thread uses what another has touched:
 *
 * - Each index belongs to one thread, so maps that use an array elementwise need no barrier.
 * - A scalar, or a tiny array, is *private* if every thread can keep its own copy up to date. The
 *   steps that write it are then *replicated*: every thread runs them.
 * - A swap exchanges two pointers. The contents move at most once, as the kernel ends.
 *
 * The sizes are constants of the source. gputask/passes.h has the kernel's parameters. */
#ifndef COMPILE_LOOP_H
#define COMPILE_LOOP_H

#include <stdlib.h>

#include "daemon/compile/map.h"

#define LOOP_KERNEL "gputask_loop"

enum {
    LOOP_MAX_STEPS = 64,
    LOOP_MAX_BUFFERS = 63, /* Sets of them are words, with a bit to spare. */
    LOOP_MAX_OPERANDS = 256,
};

enum loop_step_kind {
    LOOP_BEGIN, /* The first step, or the start of an inner `repeat`. */
    LOOP_END,
    LOOP_TEST, /* Of the condition of a `while` loop. It can only be the second step. */
    LOOP_MAP,
    LOOP_COPY, /* To its first operand. */
    LOOP_FILL, /* Of its first operand, with the second. */
    LOOP_SWAP,
};

/* These two have no padding, so that definitions can be compared as bytes. */
struct loop_operand {
    uint32_t number;   /* Among the loop's buffers, or its scalars. */
    uint32_t constant; /* If not 0, the scalar is always this, and has no number. */
};

struct loop_step {
    enum loop_step_kind kind;
    uint32_t first_operand;           /* A map has one for each of its definition's. */
    uint64_t count;                   /* Of indices or elements; or the passes of an inner loop. */
    const struct map_definition *map; /* With its text. */
    const struct map_scan *scan;
    uint64_t over[MAP_MAX_RANK];
};

/* Its buffers are distinct, and no count is 0. */
struct loop_definition {
    VECTOR(struct loop_step) steps;
    VECTOR(struct loop_operand) operands;
    VECTOR(gputask_layout) buffers;
    uint32_t scalar_count;
};

static inline void loop_definition_free(struct loop_definition *loop)
{
    free(loop->steps.items);
    free(loop->operands.items);
    free(loop->buffers.items);
}

/* The largest count that a step may have on this device, or 0 if it runs no loop kernels. */
uint64_t loop_largest_count(const struct device *device);

/* loop_layout.c: how a loop is run. The sets have a bit for each step, or for each buffer. */
struct loop_layout {
    uint64_t replicated, barrier_before;
    uint64_t private, written, swapped;
    bool has_barrier;    /* Each pass has one at least. */
    uint64_t pass_steps; /* With inner loops unrolled. */
    gputask_geometry geometry;
    bool cluster;
    uint32_t slots;      /* The most that one reduction needs. */
    uint64_t state_size; /* Bytes. */
};

/* False if the loop cannot be one kernel. */
bool loop_lay_out(const struct loop_definition *loop, const struct device *device,
                  struct loop_layout *layout);
/* loop_barriers.c: fills in the sets, and `has_barrier`. */
void loop_place_barriers(const struct loop_definition *loop, struct loop_layout *layout);
/* loop_source.c: source to free(). */
char *loop_source(const struct loop_definition *loop, const struct loop_layout *layout);

static inline uint64_t bit(size_t number)
{
    return UINT64_C(1) << number;
}

static inline const struct loop_operand *loop_operands(const struct loop_definition *loop,
                                                       const struct loop_step *step)
{
    return loop->operands.items + step->first_operand;
}

#endif
