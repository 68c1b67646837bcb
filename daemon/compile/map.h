/* Turns a map into source, and each run of it into one or two ordinary launches. */
#ifndef COMPILE_MAP_H
#define COMPILE_MAP_H

#include "common/must.h"
#include "common/operand.h"
#include "common/type_set.h"
#include "daemon/device/device.h"

#define MAP_KERNEL "gputask_map"
#define MAP_FOLD_KERNEL "gputask_fold"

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

/* How a GPU's threads cover the range of a run: see map_walk.c. All zeros suits any run. */
struct map_walk {
    enum map_walk_kind { MAP_PLAIN, MAP_STRIDES, MAP_QUADS, MAP_TILES } kind;
    uint8_t steps;      /* How many points a thread takes in a turn, unless it is plain. */
    uint8_t lanes;      /* How many of those it works on at once. */
    uint8_t x, y;       /* The dimensions along a tile's rows, and down its columns. */
    bool narrow;        /* The range and every dimension of an array are well below 2^31. */
    bool once;          /* No block takes a second turn. */
    bool restricted;    /* No array that may be written is another operand too. */
    bool tests_aliases; /* A plan may make one buffer of two, so the kernel compares addresses. */
    /* Sets of operands, one bit each. walks.h says what is done with them. */
    uint64_t held, wide, turned, windows, read_ahead;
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

/* Checks the operands, which come from a client. The caller has checked the map's rank, the body's
 * length and the modes. */
bool map_is_valid(const struct map_definition *map, struct error *error);
/* Source to free(), for a valid map. The first has MAP_KERNEL. The second has MAP_FOLD_KERNEL, and
 * is the same for all maps with the same reductions. */
char *map_source(const struct map_definition *map);
char *map_fold_source(const struct map_definition *map);

/* The calls below read neither the body nor the names. */

/* Bytes of scratch memory that carry a run's partial results to the fold; 0 without reductions. */
uint64_t map_scratch_size(const struct map_definition *map, const struct device *device);

/* What one operand is in one run. */
union map_value {
    const gputask_layout *layout; /* The buffer's own, so that one buffer has one address here. */
    uint64_t scalar;              /* In the low bytes. */
};

/* Where addresses go, `values` holds zeros. Only what is passed has a position. */
struct map_launch {
    gputask_geometry geometry;
    uint32_t argument_count;
    uint32_t sizes[MAP_MAX_OPERANDS + 8];
    uint32_t size;
    unsigned char values[(MAP_MAX_OPERANDS + 8) * (GPUTASK_MAX_RANK + 6) * 8];
    uint32_t positions[MAP_MAX_OPERANDS]; /* In `values`, of each address or scalar. */
    uint32_t scratch_position;
    uint32_t check_position;     /* Of a gputask::check; 0 for none. */
    uint32_t direction_position; /* As in struct launch. */
};

/* The launch of MAP_KERNEL, whose grid may be empty. Reduced scalars are not passed to it. */
void map_launch(const struct map_definition *map, const struct device *device, const uint64_t *over,
                const union map_value *values, struct map_launch *launch);
/* The launch of MAP_FOLD_KERNEL that follows it. Only reduced scalars are passed to it. */
void map_fold_launch(const struct map_definition *map, const struct device *device,
                     const uint64_t *over, struct map_launch *launch);

/* What a map's source and its launches must agree on. */
static inline bool map_is_passed_buffer(const struct map_operand *operand)
{
    return operand->mode && operand->mode != GPUTASK_REDUCE;
}

size_t map_reduction_count(const struct map_definition *map);
bool map_reduces_arrays(const struct map_definition *map);
/* The sum of the ranks of its operands. */
size_t map_shape_count(const struct map_definition *map);

/* map_scan.c */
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

/* Refuses two mistakes that the compiler would accept or explain badly: a comma in a subscript, and
 * an index that the map does not have. For a map that map_is_valid() has passed. */
bool map_check_body(const struct map_definition *map, struct error *error);

/* For a map that map_is_valid() has passed. Free `bounds.items` and `body` afterwards. */
void map_scan(const struct map_definition *map, struct map_scan *scan);
/* Turns on those of the `checks` that a run needs: all of them `with_plain`. Returns them, or NULL
 * if the run needs none. */
const struct map_check *map_scan_checks(const struct map_definition *map,
                                        const struct map_scan *scan, bool with_plain,
                                        struct map_check *checks);
/* Whether the plain subscripts are all inside their arrays in this run. */
bool map_scan_proves(const struct map_scan *scan, const uint64_t *over,
                     const union map_value *values);

/* map_walk.c */
/* The best walk for one run. The order of reductions under it depends only on the device and the
 * range. It points into `scan`. If `planned`, buffers may be exchanged for others of the same
 * layout. */
struct map_walk map_choose_walk(const struct map_definition *map, const struct map_scan *scan,
                                const struct device *device, const uint64_t *over,
                                const union map_value *values, bool planned);
bool map_walks_equal(const struct map_walk *a, const struct map_walk *b);

#endif
