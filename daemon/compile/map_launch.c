#include "daemon/compile/map.h"

#include "common/types.h"
#include "common/util.h"

enum {
    /* As in the GPU's grid.h. */
    BLOCK = 256,
    WARP = 32,
    /* A reduction has enough blocks to balance the load, and few enough for one to fold. */
    REDUCING_BLOCKS_PER_MULTIPROCESSOR = 32,
    RESIDENT_BLOCKS_PER_MULTIPROCESSOR = 8,

    HOST_MIN_SPAN = 4096,
    HOST_MAX_BLOCKS = 1024,

    /* From so many times the threads that a GPU holds, each thread takes several indices. */
    LARGE_RANGE = 2,

    SLOT_SIZE = 8,
};

/* gputask::space, which has only the extents that its rank needs. */
struct space {
    uint64_t count, span;
    struct extent {
        uint64_t size, multiplier;
        uint32_t narrow_multiplier, shift;
    } inner[MAP_MAX_RANK - 1];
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

size_t map_shape_count(const struct map_definition *map)
{
    size_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++)
        count += map->operands[i].rank;
    return count;
}

static bool is_host(const struct device *device)
{
    return strcmp(device->target, "host") == 0;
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
static struct extent extent_of(uint64_t size)
{
    uint32_t shift = size > 1 ? 64 - (uint32_t)__builtin_clzll(size - 1) : 0;
    uint64_t fraction = (uint64_t)(((__uint128_t)((UINT64_C(1) << shift) - size) << 64) / size);

    return (struct extent){size, fraction + 1, (uint32_t)(fraction >> 32) + 1, shift};
}

/* A reduction's order follows from this, so it depends only on the device and the range. */
static struct division divide(const struct map_definition *map, const struct device *device,
                              const uint64_t *over)
{
    struct space space = {.count = 1, .span = BLOCK};
    uint64_t max_blocks =
        map_reduction_count(map) ? max_reducing_blocks(device) : device->max_grid[0];
    uint64_t resident =
        (uint64_t)device->multiprocessors * RESIDENT_BLOCKS_PER_MULTIPROCESSOR * BLOCK;

    for (uint32_t axis = 0; axis < map->rank; axis++)
        space.count *= over[axis];
    for (uint32_t axis = 1; axis < map->rank && space.count > 0; axis++)
        space.inner[axis - 1] = extent_of(over[axis]);
    if (is_host(device))
        space.span = MAX(howmany(space.count, HOST_MAX_BLOCKS), HOST_MIN_SPAN);
    else if (space.count > LARGE_RANGE * resident)
        space.span *= MAP_UNROLL;
    return (struct division){space, (uint32_t)MIN(howmany(space.count, space.span), max_blocks),
                             threads_for(space.count, device)};
}

static void begin(struct map_launch *launch, uint32_t blocks, uint32_t threads)
{
    launch->geometry = (gputask_geometry){.grid = {blocks, 1, 1}, .block = {threads, 1, 1}};
    launch->argument_count = launch->size = launch->check_position = 0;
}

/* Returns its position. */
static uint32_t pass(struct map_launch *launch, const void *value, size_t size)
{
    uint32_t position = launch->size;

    memcpy(launch->values + position, value, size);
    launch->sizes[launch->argument_count++] = (uint32_t)size;
    launch->size += (uint32_t)size;
    return position;
}

static uint32_t pass_address(struct map_launch *launch)
{
    return pass(launch, &(device_address){0}, sizeof(device_address));
}

/* gputask::shapes, if there is any array. */
static void pass_shapes(struct map_launch *launch, const struct map_definition *map,
                        const union map_value *values)
{
    uint64_t sizes[MAP_MAX_OPERANDS * GPUTASK_MAX_RANK];
    size_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++)
        for (uint32_t axis = 0; axis < map->operands[i].rank; axis++)
            sizes[count++] = values[i].layout->shape[axis];
    if (count)
        pass(launch, sizes, count * sizeof *sizes);
}

void map_launch(const struct map_definition *map, const struct device *device, const uint64_t *over,
                const union map_value *values, struct map_launch *launch)
{
    struct division division = divide(map, device, over);

    begin(launch, division.blocks, division.threads);
    pass(launch, &division.space,
         offsetof(struct space, inner) + (MAX(map->rank, 2) - 1) * sizeof(struct extent));
    pass_shapes(launch, map, values);
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        if (!operand->mode)
            launch->positions[i] = pass(launch, &values[i].scalar, type_size(operand->type));
        else if (map_is_passed_buffer(operand))
            launch->positions[i] = pass_address(launch);
    }
    if (map->checks)
        launch->check_position = pass(launch, (uint64_t[2]){0}, sizeof(uint64_t[2]));
    if (map_reduction_count(map))
        launch->scratch_position = pass_address(launch);
}

void map_fold_launch(const struct map_definition *map, const struct device *device,
                     const uint64_t *over, struct map_launch *launch)
{
    uint32_t count = divide(map, device, over).blocks;

    begin(launch, 1, threads_for(count, device));
    pass(launch, &count, sizeof count);
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_REDUCE)
            launch->positions[i] = pass_address(launch);
    launch->scratch_position = pass_address(launch);
}
