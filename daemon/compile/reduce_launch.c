/* Lays out the arguments of the kernels that reduce_source.c writes. */
#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/reduce.h"

enum {
    FOLD_BLOCKS_PER_MULTIPROCESSOR = 8,
    HOST_FOLD_ELEMENTS = 4096, /* For a block. */
};

void reduce_launch(const struct map_definition *map, const struct reduce_run *run,
                   const union map_value *values, struct map_launch *launch)
{
    map_launch_begin(launch, run->blocks, run->threads);
    launch->geometry.shared_memory = run->shared_memory;
    for (uint32_t pass = 0; pass < map->reduce_plan->pass_count; pass++)
        map_pass(launch, &run->tilings[pass],
                 offsetof(struct tiling, sizes) + MAX(map->rank, 1) * sizeof(struct map_extent));
    map_pass(launch, run->targets, run->target_count * sizeof *run->targets);
    map_pass_shapes(launch, map, values);
    for (size_t i = 0; i < map->operand_count; i++)
        launch->positions[i] = map->operands[i].mode ? map_pass_address(launch)
                                                     : map_pass(launch, &values[i].scalar,
                                                                type_size(map->operands[i].type));
    if (map->checks)
        launch->check_position = map_pass(launch, (uint64_t[2]){0}, sizeof(uint64_t[2]));
    launch->scratch_position = map_pass_address(launch);
}

void reduce_fold_launch(const struct reduce_plan *plan, const struct device *device,
                        const struct reduce_run *run, bool clearing, struct map_launch *launch)
{
    const bool on_host = is_host(device);
    const uint64_t max_blocks = (uint64_t)device->multiprocessors * FOLD_BLOCKS_PER_MULTIPROCESSOR;
    uint64_t blocks = 1;

    for (const struct target *target = run->targets; target < run->targets + run->target_count;
         target++) {
        const uint64_t width = on_host    ? HOST_FOLD_ELEMENTS
                               : clearing ? REDUCE_FOLD_THREADS
                                          : target->fold_width;
        if (clearing ? target->needs_clearing : target->scratch_offset != TARGET_DIRECT)
            blocks = MAX(blocks, howmany(target->size, width));
    }
    map_launch_begin(launch, (uint32_t)MIN(blocks, max_blocks), on_host ? 1 : REDUCE_FOLD_THREADS);
    map_pass(launch, run->targets, run->target_count * sizeof *run->targets);
    map_pass(launch, &(int32_t){clearing}, sizeof(int32_t));
    for (size_t i = 0; i < plan->map.operand_count; i++)
        if (plan->uses[i].collector)
            launch->positions[i] = map_pass_address(launch);
    launch->scratch_position = map_pass_address(launch);
}
