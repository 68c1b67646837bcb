#include "daemon/compile/map_grid.h"

#include "common/types.h"
#include "common/util.h"

enum {
    /* A reduction has enough blocks to balance the load, and few enough for one to fold. */
    REDUCING_BLOCKS_PER_MULTIPROCESSOR = 32,

    HOST_MIN_SPAN = 4096,
    HOST_MAX_BLOCKS = 1024,

    SLOT_SIZE = 8,

    /* From so many indices, a program's arrays may not all fit in a GPU's cache. */
    PAST_CACHE = 1 << 21,
};

/* gputask::space, which has only the extents that its rank needs. */
struct space {
    uint64_t count, span;
    struct map_extent inner[MAP_MAX_RANK - 1];
};

struct division {
    struct space space;
    uint32_t blocks, threads;
};

size_t map_reduction_count(const struct map_definition *map)
{
    size_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++)
        count += map->operands[i].mode == GPUTASK_REDUCE;
    return count;
}

bool map_reduces_arrays(const struct map_definition *map)
{
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_REDUCE && map->operands[i].rank > 0)
            return true;
    return false;
}

size_t map_shape_count(const struct map_definition *map)
{
    size_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++)
        count += map->operands[i].rank;
    return count;
}

static uint64_t max_reducing_blocks(const struct device *device)
{
    return is_host(device) ? HOST_MAX_BLOCKS
                           : (uint64_t)device->multiprocessors * REDUCING_BLOCKS_PER_MULTIPROCESSOR;
}

uint64_t map_scratch_size(const struct map_definition *map, const struct device *device)
{
    return map_reduction_count(map) * max_reducing_blocks(device) * SLOT_SIZE;
}

static uint32_t threads_for(uint64_t count, const struct device *device)
{
    return is_host(device) ? 1 : (uint32_t)roundup(MAX(MIN(count, BLOCK), 1), WARP);
}

/* Granlund and Montgomery's constants for dividing by `size`, which is from 1 to 2^62. */
struct map_extent map_extent_of(uint64_t size)
{
    uint32_t shift = size > 1 ? 64 - (uint32_t)__builtin_clzll(size - 1) : 0;
    uint64_t fraction = (uint64_t)(((__uint128_t)((UINT64_C(1) << shift) - size) << 64) / size);

    return (struct map_extent){size, fraction + 1, (uint32_t)(fraction >> 32) + 1, shift};
}

static uint64_t max_blocks(const struct map_definition *map, const struct device *device)
{
    return map_reduction_count(map) ? max_reducing_blocks(device) : device->max_grid[0];
}

/* The size of a dimension, in tiles if the walk takes those. Tiles are numbered along their rows
 * first, so that stores which share a line of memory come close together. */
static uint64_t size_of(const struct map_definition *map, const struct map_walk *walk,
                        const uint64_t *over, uint32_t axis)
{
    if (walk->kind != MAP_TILES)
        return over[axis];
    axis = axis == map->rank - 1 ? walk->x : axis == walk->x ? map->rank - 1 : axis;
    return howmany(over[axis], axis == walk->x   ? TILE_WIDTH
                               : axis == walk->y ? tile_height(walk)
                                                 : 1);
}

static uint64_t count_of(const struct map_definition *map, const struct map_walk *walk,
                         const uint64_t *over)
{
    uint64_t count = 1;

    for (uint32_t axis = 0; axis < map->rank; axis++)
        count *= size_of(map, walk, over, axis);
    return count;
}

static uint64_t span_of(const struct map_walk *walk, const struct device *device, uint64_t count)
{
    if (is_host(device))
        return MAX(howmany(count, HOST_MAX_BLOCKS), HOST_MIN_SPAN);
    return walk->kind == MAP_TILES ? 1 : walk->kind == MAP_PLAIN ? BLOCK : walk->steps * BLOCK;
}

bool map_grid_covers(const struct map_definition *map, const struct map_walk *walk,
                     const struct device *device, const uint64_t *over)
{
    uint64_t count = count_of(map, walk, over);

    return count <= max_blocks(map, device) * span_of(walk, device, count);
}

static struct division divide(const struct map_definition *map, const struct device *device,
                              const uint64_t *over)
{
    const struct map_walk *walk = &map->walk;
    struct space space = {.count = count_of(map, walk, over)};

    space.span = span_of(walk, device, space.count);
    for (uint32_t axis = 1; axis < map->rank && space.count > 0; axis++)
        space.inner[axis - 1] = map_extent_of(size_of(map, walk, over, axis));
    return (struct division){
        space, (uint32_t)MIN(howmany(space.count, space.span), max_blocks(map, device)),
        walk->kind == MAP_PLAIN ? threads_for(space.count, device) : BLOCK};
}

void map_launch_begin(struct map_launch *launch, uint32_t blocks, uint32_t threads)
{
    launch->geometry = (gputask_geometry){.grid = {blocks, 1, 1}, .block = {threads, 1, 1}};
    launch->argument_count = launch->size = launch->check_position = launch->direction_position = 0;
}

uint32_t map_pass(struct map_launch *launch, const void *value, size_t size)
{
    uint32_t position = launch->size;

    memcpy(launch->values + position, value, size);
    launch->sizes[launch->argument_count++] = (uint32_t)size;
    launch->size += (uint32_t)size;
    return position;
}

uint32_t map_pass_address(struct map_launch *launch)
{
    return map_pass(launch, &(device_address){0}, sizeof(device_address));
}

void map_pass_shapes(struct map_launch *launch, const struct map_definition *map,
                     const union map_value *values)
{
    uint64_t sizes[MAP_MAX_OPERANDS * GPUTASK_MAX_RANK];
    size_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++)
        for (uint32_t axis = 0; axis < map->operands[i].rank; axis++)
            sizes[count++] = values[i].layout->shape[axis];
    if (count)
        map_pass(launch, sizes, count * sizeof *sizes);
}

void map_launch(const struct map_definition *map, const struct device *device, const uint64_t *over,
                const union map_value *values, struct map_launch *launch)
{
    struct division division = divide(map, device, over);

    map_launch_begin(launch, division.blocks, division.threads);
    map_pass(launch, &division.space,
             offsetof(struct space, inner) + (MAX(map->rank, 2) - 1) * sizeof(struct map_extent));
    if (map->walk.kind != MAP_PLAIN) {
        uint32_t position = map_pass(launch, &(uint64_t){0}, sizeof(uint64_t));
        if (count_of(map, &(struct map_walk){0}, over) >= PAST_CACHE)
            launch->direction_position = position;
    }
    if (map->walk.kind == MAP_TILES)
        map_pass(launch, (uint64_t[]){over[map->walk.x], over[map->walk.y]}, sizeof(uint64_t[2]));
    map_pass_shapes(launch, map, values);
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        if (!operand->mode)
            launch->positions[i] = map_pass(launch, &values[i].scalar, type_size(operand->type));
        else if (map_is_passed_buffer(operand))
            launch->positions[i] = map_pass_address(launch);
    }
    if (map->checks)
        launch->check_position = map_pass(launch, (uint64_t[2]){0}, sizeof(uint64_t[2]));
    if (map_reduction_count(map))
        launch->scratch_position = map_pass_address(launch);
}

void map_fold_launch(const struct map_definition *map, const struct device *device,
                     const uint64_t *over, struct map_launch *launch)
{
    uint32_t count = divide(map, device, over).blocks;

    map_launch_begin(launch, 1, threads_for(count, device));
    map_pass(launch, &count, sizeof count);
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_REDUCE)
            launch->positions[i] = map_pass_address(launch);
    launch->scratch_position = map_pass_address(launch);
}
