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

    /* With more operands, one index gives a thread enough loads. */
    MAX_UNROLLED_OPERANDS = 16,

    SLOT_SIZE = 8,
};

/* gputask::space */
struct space {
    uint64_t count, span, columns, layers;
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

/* Memory runs at full speed with some tens of bytes in flight for each thread. */
uint32_t map_unroll(const struct map_definition *map)
{
    size_t bytes = 0;

    if (map->rank == 0 || map->operand_count > MAX_UNROLLED_OPERANDS)
        return 1;
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].rank > 0)
            bytes += type_size(map->operands[i].type);
    return bytes <= 8 ? 8 : 4;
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

/* The result depends only on the map, the device and the sizes, so reductions are repeatable. */
static struct division divide(const struct map_definition *map, const struct device *device,
                              const uint64_t *over)
{
    struct space space = {.count = 1,
                          .span = BLOCK,
                          .columns = map->rank > 1 ? over[1] : 1,
                          .layers = map->rank > 2 ? over[2] : 1};
    uint64_t max_blocks =
        map_reduction_count(map) ? max_reducing_blocks(device) : device->max_grid[0];

    for (uint32_t axis = 0; axis < map->rank; axis++)
        space.count *= over[axis];
    if (is_host(device)) {
        space.span = MAX(howmany(space.count, HOST_MAX_BLOCKS), HOST_MIN_SPAN);
    } else {
        /* Threads take several indices only where that still leaves enough to fill the device. */
        uint64_t resident =
            (uint64_t)device->multiprocessors * RESIDENT_BLOCKS_PER_MULTIPROCESSOR * BLOCK;
        if (space.count > resident && space.count / map_unroll(map) >= resident)
            space.span *= map_unroll(map);
    }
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
    pass(launch, &division.space, sizeof division.space);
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
