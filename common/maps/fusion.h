/* Joins neighbouring maps into one map that gives the same bits.
 *
 * Maps can be joined if they have the same range, and no index needs what another index writes. The
 * fused map is an ordinary one, whose body loads each element into a variable, runs the bodies in
 * turn on those variables, and stores them. A buffer that nothing needs afterwards is not stored,
 * and so may need no memory at all.
 *
 * A bad subscript cuts the whole kernel short. So only the first map may have checks, and then only
 * if each of the others would fail with it anyway. */
#ifndef COMMON_MAPS_FUSION_H
#define COMMON_MAPS_FUSION_H

#include "common/maps/flow.h"

enum { FUSION_MAX_MAPS = 16, FUSION_MAX_VALUES = 48 };

/* One run of a map. */
struct fusion_run {
    const struct map_definition *map;
    const struct map_flow *flow;
    const uint64_t *over;
    /* For each operand. Two are the same buffer if they have the same `layout` pointer. */
    const union map_value *values;
    const struct map_check *checks; /* NULL if it has none as it runs. */
};

/* A buffer or a scalar of the fused map. */
struct fusion_value {
    const struct map_operand *operand; /* Its first use. */
    union map_value value;
    uint8_t first_map, last_map;
    uint32_t uses;
    bool local;   /* It is kept in a variable. */
    bool written; /* By any map. */
    /* These two apply to a `local` one. The caller clears them for what it knows to be needless. A
     * variable that is not loaded starts as zero. */
    bool loaded, stored;
};

struct fusion {
    size_t map_count, value_count;
    bool is_full; /* A map was refused only for want of room. */
    struct fusion_member {
        struct fusion_run run;
        uint8_t values[FUSION_MAX_VALUES]; /* Of each operand. */
    } members[FUSION_MAX_MAPS];
    struct fusion_value values[FUSION_MAX_VALUES];
};

static inline void fusion_clear(struct fusion *fusion)
{
    fusion->map_count = fusion->value_count = 0;
    fusion->is_full = false;
}

/* Appends a run, unless it cannot follow those before it. What it points to must stay. */
bool fusion_add(struct fusion *fusion, const struct fusion_run *run);

/* The fused map has the values that this accepts as its operands, in order. After them come the
 * sizes of its range, as i64 scalars, and a u32 zero. */
static inline bool fusion_passes(const struct fusion_value *value)
{
    return !value->local || value->loaded || value->stored;
}

enum { FUSION_MAX_OPERANDS = FUSION_MAX_VALUES + MAP_MAX_RANK + 1 };

#endif
