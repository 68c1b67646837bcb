/* Turns a map into source, and each run of it into one or two ordinary launches. */
#ifndef COMPILE_MAP_H
#define COMPILE_MAP_H

#include "common/maps/map.h"
#include "daemon/device/device.h"

#define MAP_KERNEL "gputask_map"
#define MAP_FOLD_KERNEL "gputask_fold"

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
size_t map_reduction_count(const struct map_definition *map);
bool map_reduces_arrays(const struct map_definition *map);
/* The sum of the ranks of its operands. */
size_t map_shape_count(const struct map_definition *map);

/* Refuses two mistakes that the compiler would accept or explain badly: a comma in a subscript, and
 * an index that the map does not have. For a map that map_is_valid() has passed. */
bool map_check_body(const struct map_definition *map, struct error *error);

/* map_walk.c */
/* The best walk for one run. The order of reductions under it depends only on the device and the
 * range. It points into `scan`. If `planned`, buffers may be exchanged for others of the same
 * layout. */
struct map_walk map_choose_walk(const struct map_definition *map, const struct map_scan *scan,
                                const struct device *device, const uint64_t *over,
                                const union map_value *values, bool planned);
bool map_walks_equal(const struct map_walk *a, const struct map_walk *b);

#endif
