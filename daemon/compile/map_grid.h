/* The sizes that a map's walks, its source and its launches agree on. */
#ifndef COMPILE_MAP_GRID_H
#define COMPILE_MAP_GRID_H

#include "daemon/compile/map.h"

enum {
    /* As in the GPU's grid.h. */
    BLOCK = 256,
    WARP = 32,

    QUAD = 4,
    TILE_WIDTH = 64,
};

static inline uint32_t tile_height(const struct map_walk *walk)
{
    return BLOCK / TILE_WIDTH * walk->steps;
}

static inline bool is_host(const struct device *device)
{
    return strcmp(device->target, "host") == 0;
}

static inline uint64_t staged_operands(const struct map_walk *walk)
{
    return walk->held | walk->turned | walk->windows;
}

/* Whether the grid has a block for each turn of this walk. */
bool map_grid_covers(const struct map_definition *map, const struct map_walk *walk,
                     const struct device *device, const uint64_t *over);

/* gputask::extent */
struct map_extent {
    uint64_t size, multiplier;
    uint32_t narrow_multiplier, shift;
};

struct map_extent map_extent_of(uint64_t size);

void map_launch_begin(struct map_launch *launch, uint32_t blocks, uint32_t threads);
/* These two add an argument, and return its position. */
uint32_t map_pass(struct map_launch *launch, const void *value, size_t size);
uint32_t map_pass_address(struct map_launch *launch);
/* Adds the gputask::shapes, if there is any array. */
void map_pass_shapes(struct map_launch *launch, const struct map_definition *map,
                     const union map_value *values);

#endif
