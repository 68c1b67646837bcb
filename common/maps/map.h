/* A map, and what a scan of its text shows. The worker compiles maps by this, and `gputask graph`
 * draws them by it. Nothing in this folder needs a device. */
#ifndef COMMON_MAPS_MAP_H
#define COMMON_MAPS_MAP_H

#include "common/must.h"
#include "common/operand.h"
#include "common/type_set.h"

/* One that the body sees. */
struct map_operand {
    const char *name;
    gputask_type type;
    uint32_t rank;
    gputask_mode mode; /* 0 for a scalar. */
    gputask_reduction reduction;
};

/* How the subscripts of one operand are treated. */
struct map_check {
    bool on;         /* They are checked as the map runs. */
    uint32_t access; /* The number that a bad one is reported with. */
};

/* A bit for each of the first operands. */
typedef uint64_t operand_set;
enum { OPERAND_SET_SIZE = 64 };

static inline bool operand_set_has(operand_set set, size_t operand)
{
    return operand < OPERAND_SET_SIZE && set >> operand & 1;
}

/* How a GPU's threads cover the range of a run: see daemon/compile/map_walk.c. All zeros suits any
 * run. */
struct map_walk {
    enum map_walk_kind { MAP_PLAIN, MAP_STRIDES, MAP_QUADS, MAP_TILES } kind;
    uint8_t steps;      /* How many points a thread takes in a turn, unless it is plain. */
    uint8_t lanes;      /* How many of those it works on at once. */
    uint8_t x, y;       /* The dimensions along a tile's rows, and down its columns. */
    bool narrow;        /* The range and every dimension of an array are well below 2^31. */
    bool once;          /* No block takes a second turn. */
    bool restricted;    /* No array that may be written is another operand too. */
    bool tests_aliases; /* A plan may make one buffer of two, so the kernel compares addresses. */
    /* walks.h says what is done with these. */
    operand_set held, wide, turned, windows, read_ahead;
    const struct map_use *uses; /* The scan's, if any of those has a member. */
};

struct map_definition {
    const char *body;
    uint32_t rank;
    size_t operand_count;
    const struct map_operand *operands;
    const struct map_check *checks; /* One for each operand; NULL if none is on. */
    bool may_cast; /* It may cast `const` away, so the compiler is asked what it stores into. */
    /* If `body` has the checked pointers of map_scan(): the body as it was written. Else NULL. */
    const char *written_body;
    struct map_walk walk;
    const struct reduce_plan *reduce_plan; /* If the kernels of reduce.h run it. */
    const bool *has_view; /* With that: whether the body sees operand N as a `gputask_viewN`. */
    bool is_fused; /* fusion.h has made it from other maps, whose operands have `fused_types`. */
    type_set fused_types;
};

/* What one operand is in one run. */
union map_value {
    const gputask_layout *layout; /* The buffer's own, so that one buffer has one address here. */
    uint64_t scalar;              /* In the low bytes. */
};

static inline bool map_is_passed_buffer(const struct map_operand *operand)
{
    return operand->mode && operand->mode != GPUTASK_REDUCE;
}

/* scan.c */
/* The largest plain subscript of one kind: index number `index`, if any, plus `offset`. */
struct map_bound {
    uint32_t operand, axis;
    uint32_t index; /* MAP_MAX_RANK for none. */
    uint32_t offset;
};

enum { MAP_IN_ORDER = 0x76543210 }; /* The `indices` of `t[i][j][k]`, and so on. */

struct map_scan {
    bool unchecked;   /* The body has the pragma that says so. */
    bool may_cast;    /* It may cast to a pointer or a reference. */
    bool picks_index; /* It may give gputask_index a subscript that needs a check. */
    bool has_loop;
    bool may_loop;   /* The same, or macros may hide one. */
    uint32_t length; /* In tokens. */
    struct map_use {
        bool plain; /* `bounds` covers all its subscripts. */
        /* The body names just one element, by bare indices, and takes no address of it. Each four
         * bits of `indices` are the number of one of them, from the first subscript on. */
        bool single : 1;
        bool is_named : 1;
        /* In each dimension, some subscript seems to be close to that dimension's index. In a
         * stencil every subscript is that index, plus or minus one digit, and no address is taken.
         * `before` and `after` have four bits for each dimension, with the largest such digits. */
        bool near : 1, stencil : 1;
        uint32_t indices, before, after;
    } uses[MAP_MAX_OPERANDS];
    VECTOR(struct map_bound) bounds;
    char *body; /* With checked pointers, to compile instead. NULL if it needs none. */
};

/* One dimension's part of a map_use's `indices`, `before` or `after`. */
static inline uint32_t part_for(uint32_t parts, uint32_t axis)
{
    return parts >> 4 * axis & 15;
}

/* These three are about an array of that `rank` whose use is `single`. */
static inline uint32_t indices_in(const struct map_use *use, uint32_t rank)
{
    uint32_t set = 0;

    for (uint32_t axis = 0; axis < rank; axis++)
        set |= 1U << part_for(use->indices, axis);
    return set;
}

static inline bool has_every_index(const struct map_use *use, uint32_t rank, uint32_t map_rank)
{
    return indices_in(use, rank) == (1U << map_rank) - 1;
}

static inline bool is_in_order(const struct map_use *use, uint32_t rank)
{
    return use->indices == MAP_IN_ORDER % (UINT64_C(1) << 4 * rank);
}

/* For a map whose operands are valid. Free `bounds.items` and `body` afterwards. */
void map_scan(const struct map_definition *map, struct map_scan *scan);
/* Turns on those of the `checks` that a run needs: all of them `with_plain`. Returns them, or NULL
 * if the run needs none. */
const struct map_check *map_scan_checks(const struct map_definition *map,
                                        const struct map_scan *scan, bool with_plain,
                                        struct map_check *checks);
/* Whether the plain subscripts are all inside their arrays in this run. */
bool map_scan_proves(const struct map_scan *scan, const uint64_t *over,
                     const union map_value *values);

#endif
