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
 * A `repeat` of stencils can do with fewer barriers still: see loop_tiles.c.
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
    LOOP_MAX_COUNT = 1 << 28,
    LOOP_ONE_BLOCK_COUNT = 2048,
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

/* Such as 90, or 0 for the host. */
static inline unsigned long loop_architecture(const struct device *device)
{
    return strncmp(device->target, "sm_", 3) == 0 ? strtoul(device->target + 3, NULL, 10) : 0;
}

/* A window is `height` by `width` cells with its halo, and serves that many `passes`. */
struct loop_tiles {
    uint32_t passes; /* 0 unless the loop runs in tiles. */
    uint32_t halo, height, width;
    uint64_t live; /* The buffers in windows whose contents a pass needs. */
};

/* How a loop is run. The sets have a bit for each step, or for each buffer. */
struct loop_layout {
    uint64_t replicated, barrier_before;
    uint64_t calls; /* The maps that may call a function whose result is not exact. */
    uint64_t private, written, swapped;
    bool takes_addresses; /* Some body may. */
    bool has_barrier;     /* Each pass has one at least. */
    uint64_t pass_steps;  /* With inner loops unrolled. */
    uint64_t largest_count;

    gputask_geometry geometry;
    bool cluster;
    uint32_t slots;                  /* The most that one reduction needs. */
    uint64_t state_size, spare_size; /* Bytes. */
    struct loop_tiles tiles;
};

/* loop_layout.c. Fills in the first half of the layout. False if the loop cannot be one kernel. */
bool loop_examine(const struct loop_definition *loop, struct loop_layout *layout);
/* Each of these two fills in the rest of a copy of that, if the loop suits its way of running. */
bool loop_choose_team(const struct loop_definition *loop, const struct device *device,
                      struct loop_layout *layout);
/* loop_tiles.c */
bool loop_choose_tiles(const struct loop_definition *loop, const struct device *device,
                       struct loop_layout *layout);
/* Where buffer `number` starts, if the `buffers` lie one after another with so many elements. */
uint64_t loop_tiles_offset(const struct loop_definition *loop, uint64_t buffers, size_t number,
                           uint64_t elements);
/* How far from its point a map may use an operand that is in a window. */
uint32_t loop_radius(const struct loop_step *step, size_t operand);

/* The largest radius of a step's operands, and of those that it may store into. */
struct loop_reach {
    uint32_t uses, stores;
};

struct loop_reach loop_reach(const struct loop_definition *loop, const struct loop_layout *layout,
                             const struct loop_step *step);

/* loop_barriers.c. The first fills in the sets but for `calls`, and `has_barrier`. */
void loop_place_barriers(const struct loop_definition *loop, struct loop_layout *layout);
/* Whether the subscripts of a map's operand are always just its indices, in their order. */
bool loop_is_elementwise(const struct loop_step *step, size_t operand);
/* What a set of buffers becomes if their contents take part in this step, which may be a swap. */
uint64_t loop_through_swap(const struct loop_definition *loop, const struct loop_step *step,
                           uint64_t buffers);

/* loop_source.c: source to free(). */
char *loop_source(const struct loop_definition *loop, const struct loop_layout *layout);

static inline uint64_t bit(size_t number)
{
    return UINT64_C(1) << number;
}

static inline uint64_t loop_changed(const struct loop_layout *layout)
{
    return layout->written | layout->swapped;
}

static inline const struct loop_operand *loop_operands(const struct loop_definition *loop,
                                                       const struct loop_step *step)
{
    return loop->operands.items + step->first_operand;
}

#endif
