/* Maps that reduce into arrays. They have kernels of their own, which keep totals in registers or
 * in shared memory, and leave partial results for a second kernel to fold.
 *
 * A map that only adds to an `accumulate` buffer, with atomics whose results it drops, can run this
 * way too. That buffer is then reduced, and the fold *merges* the result into it. */
#ifndef COMPILE_REDUCE_H
#define COMPILE_REDUCE_H

#include "daemon/compile/map_grid.h"

enum {
    REDUCE_MAX_PASSES = 3,
    REDUCE_FOLD_THREADS = 256,
    REDUCE_CONSTANT = -1, /* In the place of an index. */
};

/* Which collector of headers/gputask/collect.h an operand has. */
enum collector { NO_COLLECTOR, SCALAR_COLLECTOR, AXIS_COLLECTOR, SCATTER_COLLECTOR };

struct reduce_use {
    enum collector collector;
    bool merges;
    bool is_done_first; /* The body is done with it before any update that is merged. */
    /* Whether its subscripts are always the same: distinct indices, and at most one small constant,
     * which may vary. The next two describe those. */
    bool is_regular;
    int8_t indices[GPUTASK_MAX_RANK];
    uint8_t constants; /* The largest, plus 1. It is 0 without one. */
    uint8_t pass;
};

/* A *pass* goes through the whole range, and keeps one set of dimensions. So row sums and column
 * sums in one map take two. The first pass also collects all that is not reduced along an axis. */
struct reduce_plan {
    struct map_definition map; /* It points into this plan. */
    struct map_operand operands[MAP_MAX_OPERANDS];
    struct reduce_use uses[MAP_MAX_OPERANDS];
    bool has_view[MAP_MAX_OPERANDS];
    uint32_t pass_count;
    uint32_t kept[REDUCE_MAX_PASSES]; /* A bit for each dimension. */
    uint32_t unroll;                  /* How many indices a thread takes at once. */
    uint32_t max_threads;             /* In a GPU's block. */
    bool scatters, loops;
    bool repeats;     /* It fills up turns by running the body again: see tiles.h. */
    bool loads_early; /* False if no subscript is checked or proved. */
};

/* reduce_plan.c */
/* For a valid map. With `merge`, it also takes over the `accumulate` operands that it can. Returns
 * a plan to free(), or NULL if there is no such operand or, without `merge`, no reduced array. */
struct reduce_plan *reduce_plan_create(const struct map_definition *map, bool merge);

/* reduce_source.c */
/* Like map_source() and map_fold_source(), for a definition that has a plan. */
char *reduce_source(const struct map_definition *map);
char *reduce_fold_source(const struct map_definition *map);

/* reduce_divide.c */
/* gputask::tiling, which has only the sizes that its rank needs. */
struct tiling {
    uint64_t outputs, steps, part_steps, items, wide_tiles;
    uint32_t width, group_size;
    struct map_extent tiles, sizes[MAP_MAX_RANK];
};

/* gputask::target */
struct target {
    uint64_t size, parts;
    int64_t scratch_offset; /* TARGET_DIRECT if the map's kernel stores into the buffer itself. */
    uint32_t copies, shared_offset;
    uint32_t fold_width, needs_clearing;
};

enum { TARGET_DIRECT = -1 };

/* How one run is divided. */
struct reduce_run {
    uint32_t blocks, threads, shared_memory;
    struct tiling tilings[REDUCE_MAX_PASSES];
    bool clears, folds;    /* Whether a launch comes before, and one after. */
    uint64_t scratch_size; /* 0 if it needs none. */
    size_t target_count;
    struct target targets[MAP_MAX_OPERANDS]; /* One for each reduced operand. */
};

/* Of a walk, these kernels heed only `narrow`, and `lanes`, which is above 1 for wide tiles. */
struct map_walk reduce_choose_walk(const struct map_definition *map, const struct device *device,
                                   const uint64_t *over);
/* Whether a plan that merges is faster in this run than the map as it was written. */
bool reduce_is_worth_merging(const struct reduce_plan *plan, const uint64_t *over,
                             const union map_value *values);
/* `is_alone` tells for each reduced operand whether it is surely no other operand too. */
void reduce_divide(const struct reduce_plan *plan, const struct device *device,
                   const uint64_t *over, const union map_value *values, const bool *is_alone,
                   struct reduce_run *run);

/* reduce_launch.c */
/* The launch of MAP_KERNEL, whose grid may be empty. It is passed every operand. */
void reduce_launch(const struct map_definition *map, const struct reduce_run *run,
                   const union map_value *values, struct map_launch *launch);
/* A launch of MAP_FOLD_KERNEL, before that or after it. It is passed the reduced operands. */
void reduce_fold_launch(const struct reduce_plan *plan, const struct device *device,
                        const struct reduce_run *run, bool clearing, struct map_launch *launch);

#endif
