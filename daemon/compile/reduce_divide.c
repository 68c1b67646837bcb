/* Divides a run of a map that reduces into arrays: see headers/gputask/tiles.h for the words. The
 * order in which values are combined follows from this, so it depends on nothing that varies from
 * one run of a program to the next. */
#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/reduce.h"

enum {
    RESIDENT_THREADS = 2048, /* In one multiprocessor, at most. */
    BLOCKS_AT_ONCE = 4,      /* In one multiprocessor, with 64 registers for each of 256 threads. */
    MANY_WAVES = 8,
    FEW_TURNS = 4,
    MANY_TURNS = 16, /* For a part, beside which its partial result costs little. */
    TILE_COLUMNS = 64,
    WIDE_GROUP = 4, /* As in tiles.h. */

    STATIC_SHARED_MEMORY = 8 << 10, /* What the GPU's group.h declares. */
    /* More copies than one of each array are made only within this, for each thread. */
    COPY_BYTES_PER_THREAD = 96,
    MAX_COPIES = 256,
    ALWAYS_COPIED = 4096, /* Elements. */

    HOST_BLOCKS = 64,
    HOST_MIN_INDICES = 4096, /* For a block. */
    HOST_COPY_BYTES = 1 << 20,

    /* With fewer updates, in all or for each element, atomics cost less than a second launch. */
    MIN_MERGED_UPDATES = 8192,
    MIN_MERGED_PER_ELEMENT = 8,
    UPDATES_IN_LOOP = 16,

    MAX_PARTIALS = 1 << 24, /* Elements, for an array that has several parts. */
    SCRATCH_ALIGNMENT = 256,
};

struct divider {
    const struct reduce_plan *plan;
    const struct device *device;
    const uint64_t *over;
    const union map_value *values;
    struct reduce_run *run;
    struct target *targets[MAP_MAX_OPERANDS]; /* Of each operand that is reduced. */
    bool on_host;
    uint64_t count;          /* Of indices. */
    uint64_t updates;        /* By updates_in(). */
    uint64_t blocks_at_once; /* That keep the device busy. */
};

static uint64_t power_of_2_from(uint64_t least)
{
    return least > 1 ? UINT64_C(1) << (64 - __builtin_clzll(least - 1)) : 1;
}

/* The largest that is no more than `most`, or else 1. */
static uint64_t power_of_2_to(uint64_t most)
{
    uint64_t power = 1;

    while (power <= most / 2)
        power *= 2;
    return power;
}

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return MAX(MIN(value, most), least);
}

/* Of the dimensions whose bits are set. */
static uint64_t size_of(const uint64_t *over, uint32_t rank, uint32_t dimensions)
{
    uint64_t size = 1;

    for (uint32_t axis = 0; axis < rank; axis++)
        size *= dimensions >> axis & 1 ? over[axis] : 1;
    return size;
}

/* The size of a gputask::partial. */
static uint32_t partial_size(const struct divider *divider, size_t operand)
{
    const gputask_type type = divider->plan->operands[operand].type;

    return divider->on_host && type_is_float(type) ? 8 : (uint32_t)MAX(type_size(type), 4);
}

/* On a GPU, wide tiles are for many outputs that have few steps. Their code takes long to compile.
 */
static bool may_be_wide(const struct reduce_plan *plan, const struct device *device,
                        const uint64_t *over, uint32_t pass)
{
    const uint32_t rank = plan->map.rank, kept = plan->kept[pass];

    return is_host(device) ||
           (size_of(over, rank, ~kept) < plan->unroll &&
            size_of(over, rank, kept) >= (uint64_t)device->multiprocessors * RESIDENT_THREADS * 2);
}

struct map_walk reduce_choose_walk(const struct map_definition *map, const struct device *device,
                                   const uint64_t *over)
{
    const struct reduce_plan *plan = map->reduce_plan;
    struct map_walk walk = {.narrow = !is_host(device) && size_of(over, map->rank, ~0U) < 1 << 30};

    for (uint32_t pass = 0; pass < plan->pass_count; pass++)
        if (may_be_wide(plan, device, over, pass))
            walk.lanes = (uint8_t)plan->unroll;
    return walk;
}

/* A guess at how many values so many indices give. */
static uint64_t updates_in(const struct reduce_plan *plan, uint64_t count)
{
    return plan->loops ? MIN(count, UINT64_MAX / UPDATES_IN_LOOP) * UPDATES_IN_LOOP : count;
}

bool reduce_is_worth_merging(const struct reduce_plan *plan, const uint64_t *over,
                             const union map_value *values)
{
    const uint64_t count = updates_in(plan, size_of(over, plan->map.rank, ~0U));

    for (size_t i = 0; count >= MIN_MERGED_UPDATES && i < plan->map.operand_count; i++)
        if (plan->uses[i].merges && values[i].layout->elements <= count / MIN_MERGED_PER_ELEMENT)
            return true;
    return false;
}

/* ---- Blocks, and their copies of arrays ---- */

static void choose_blocks(struct divider *divider)
{
    const uint64_t multiprocessors = divider->device->multiprocessors;
    struct reduce_run *run = divider->run;

    if (divider->on_host) {
        run->threads = 1;
        divider->blocks_at_once = clamp(divider->count / HOST_MIN_INDICES, 1, HOST_BLOCKS);
        return;
    }
    run->threads = (uint32_t)clamp(power_of_2_from(divider->count / multiprocessors), 256,
                                   divider->plan->max_threads);
    divider->blocks_at_once =
        multiprocessors * MIN(RESIDENT_THREADS / run->threads, BLOCKS_AT_ONCE);
}

/* Returns the bytes that one copy of each takes. */
static uint64_t choose_copied(struct divider *divider)
{
    const uint64_t most = MAX(divider->device->max_shared_memory, STATIC_SHARED_MEMORY);
    const uint64_t room = divider->on_host ? HOST_COPY_BYTES : most - STATIC_SHARED_MEMORY;
    const uint64_t busy_blocks = divider->on_host ? 1 : divider->device->multiprocessors;
    uint64_t bytes = 0, elements = 0;

    /* Small arrays gain most, so they come first. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < divider->plan->map.operand_count; i++) {
            struct target *target = divider->targets[i];
            if (divider->plan->uses[i].collector != SCATTER_COLLECTOR || target->copies ||
                target->size > (round ? MIN(divider->updates / busy_blocks, room) : ALWAYS_COPIED))
                continue;
            const uint64_t own = roundup(target->size * partial_size(divider, i), 8);
            target->copies = bytes + own <= room;
            bytes += target->copies * own;
            elements += target->copies * target->size;
        }
    }
    /* A block clears and stores its copies, so it should have about that much other work. */
    if (elements > ALWAYS_COPIED || (elements > 0 && divider->on_host))
        divider->blocks_at_once = clamp(divider->updates / elements, 1, divider->blocks_at_once);
    return bytes;
}

/* Shared memory adds 32-bit integers at full speed however many threads meet, and the reductions
 * that only choose a value seldom have to store one. */
static bool gains_by_copies(const struct map_operand *operand)
{
    if (operand->reduction == GPUTASK_SUM)
        return type_is_float(operand->type) || type_size(operand->type) == 8;
    return operand->reduction == GPUTASK_PRODUCT || operand->reduction == GPUTASK_XOR;
}

static void choose_copies(struct divider *divider)
{
    struct reduce_run *run = divider->run;
    const uint64_t bytes = choose_copied(divider);
    const uint64_t work = divider->updates / divider->blocks_at_once;
    const uint64_t room =
        MIN((uint64_t)run->threads * COPY_BYTES_PER_THREAD, divider->device->max_shared_memory / 2);
    uint32_t copies = 1;

    while (copies < MAX_COPIES && 2 * bytes * copies <= MIN(room, work))
        copies *= 2;
    for (size_t i = 0; !divider->on_host && i < divider->plan->map.operand_count; i++) {
        struct target *target = divider->targets[i];
        if (!target || !target->copies)
            continue;
        target->copies = gains_by_copies(&divider->plan->operands[i]) ? copies : 1;
        target->shared_offset = run->shared_memory;
        run->shared_memory +=
            (uint32_t)roundup(target->size * partial_size(divider, i), 8) * target->copies;
    }
}

/* ---- Tiles ---- */

/* Sets `width` and `group_size`. A group is no larger than leaves each thread a whole turn. */
static void shape_tile(const struct divider *divider, bool keeps_last, struct tiling *tiling)
{
    const uint64_t threads = divider->run->threads, outputs = tiling->outputs;
    uint64_t size = tiling->steps / MAX(divider->plan->unroll, 4);

    /* Threads that would otherwise be idle. */
    size = MAX(size, MIN(threads * divider->device->multiprocessors / power_of_2_from(outputs),
                         tiling->steps));
    size = power_of_2_to(MIN(size, threads));
    if (divider->on_host) {
        tiling->width = tiling->group_size = 1;
    } else if (keeps_last) {
        const uint64_t width = MAX(threads / size, TILE_COLUMNS);
        tiling->width = (uint32_t)(outputs <= MAX(width, 2 * TILE_COLUMNS) ? outputs : width);
        tiling->group_size = (uint32_t)(threads / tiling->width);
    } else {
        /* Short rows lie in wide tiles, where neighbouring threads should read neighbours. */
        if (tiling->steps < divider->plan->unroll)
            size = MAX(size, power_of_2_from(tiling->steps) / 2);
        /* The last turn should not be mostly repeats. */
        while (divider->plan->repeats && size > WARP / 2 && outputs >= threads &&
               4 * roundup(tiling->steps, size * divider->plan->unroll) > 5 * tiling->steps)
            size /= 2;
        tiling->group_size = (uint32_t)size;
        tiling->width = (uint32_t)(threads >> __builtin_ctzll(size));
    }
}

static uint64_t max_parts(const struct divider *divider, uint32_t pass)
{
    uint64_t largest = 1;

    for (size_t i = 0; i < divider->plan->map.operand_count; i++)
        if (divider->plan->uses[i].collector == AXIS_COLLECTOR &&
            divider->plan->uses[i].pass == pass)
            largest = MAX(largest, divider->targets[i]->size);
    return MAX(MAX_PARTIALS / largest, 1);
}

/* Blocks should either all run at once, or be so many that the last few do not matter. */
static uint64_t choose_parts(const struct divider *divider, uint64_t tiles, uint64_t turns)
{
    const uint64_t blocks = divider->blocks_at_once;
    uint64_t parts = blocks / tiles;

    if (8 * parts * tiles < 7 * blocks && (tiles < blocks || divider->plan->scatters))
        parts = MAX(parts, MIN(howmany(MANY_WAVES * blocks, tiles), turns / MANY_TURNS));
    /* A second launch takes as long as a few turns. */
    return turns <= FEW_TURNS && !divider->plan->scatters && divider->plan->unroll > 1 ? 1 : parts;
}

/* For a range that is not empty. */
static struct tiling tile(const struct divider *divider, uint32_t pass)
{
    const uint32_t rank = divider->plan->map.rank, kept = divider->plan->kept[pass];
    const uint64_t unroll = MAX(divider->plan->unroll, 1);
    struct tiling tiling = {.outputs = size_of(divider->over, rank, kept),
                            .steps = size_of(divider->over, rank, ~kept)};

    shape_tile(divider, kept << 1 >> rank, &tiling);
    const uint64_t turn = tiling.group_size * unroll; /* Steps that a group takes at once. */
    if (unroll > 1 && tiling.group_size <= (kept << 1 >> rank ? 1 : WIDE_GROUP) &&
        may_be_wide(divider->plan, divider->device, divider->over, pass))
        tiling.wide_tiles = tiling.outputs / (tiling.width * unroll);

    const uint64_t tiles = howmany(tiling.outputs, tiling.width) - tiling.wide_tiles * (unroll - 1);
    const uint64_t parts = clamp(choose_parts(divider, tiles, tiling.steps / MAX(turn, 1)), 1,
                                 max_parts(divider, pass));
    tiling.part_steps = roundup(howmany(tiling.steps, parts), turn);
    tiling.items = tiles * howmany(tiling.steps, tiling.part_steps);
    tiling.tiles = map_extent_of(tiles);
    for (uint32_t axis = 0; axis < rank; axis++)
        tiling.sizes[axis] = map_extent_of(divider->over[axis]);
    return tiling;
}

/* ---- Partial results ---- */

/* Whether the tiles store every element of an array that is reduced along axes. */
static bool is_covered(const struct divider *divider, size_t operand)
{
    const struct reduce_use *use = &divider->plan->uses[operand];
    const gputask_layout *layout = divider->values[operand].layout;

    for (uint32_t axis = 0; axis < layout->rank; axis++)
        if (layout->shape[axis] > (use->indices[axis] == REDUCE_CONSTANT
                                       ? use->constants
                                       : divider->over[use->indices[axis]]))
            return false;
    return true;
}

/* How many elements a block folds at a time. Its other threads share their parts. */
static uint32_t fold_width(const struct divider *divider, const struct target *target)
{
    const uint64_t sharing = clamp(power_of_2_from(target->parts / 8), 1, WARP);

    return divider->on_host
               ? 1
               : (uint32_t)MIN(REDUCE_FOLD_THREADS / sharing, power_of_2_from(target->size));
}

static void place_partials(const struct divider *divider, size_t operand, bool is_alone)
{
    const struct reduce_use *use = &divider->plan->uses[operand];
    struct reduce_run *run = divider->run;
    struct target *target = divider->targets[operand];
    const bool is_atomic = use->collector == SCATTER_COLLECTOR && !target->copies;
    const uint32_t size = partial_size(divider, operand);

    if (divider->count == 0)
        target->parts = 0;
    else if (use->collector == AXIS_COLLECTOR)
        target->parts = run->tilings[use->pass].items / run->tilings[use->pass].tiles.size;
    else
        target->parts = is_atomic ? 1 : run->blocks;

    const bool is_direct = target->parts == 1 && is_alone && (is_atomic || !use->merges) &&
                           size == type_size(divider->plan->operands[operand].type);
    if (use->collector == AXIS_COLLECTOR)
        target->needs_clearing = target->parts > 0 && !is_covered(divider, operand);
    else
        target->needs_clearing = target->parts > 0 && is_atomic && !(is_direct && use->merges);
    target->scratch_offset = is_direct ? TARGET_DIRECT : (int64_t)run->scratch_size;
    target->fold_width = fold_width(divider, target);
    run->clears |= target->needs_clearing;
    run->folds |= !is_direct;
    if (!is_direct)
        run->scratch_size +=
            roundup(MAX(target->parts * target->size * size, 1), SCRATCH_ALIGNMENT);
}

void reduce_divide(const struct reduce_plan *plan, const struct device *device,
                   const uint64_t *over, const union map_value *values, const bool *is_alone,
                   struct reduce_run *run)
{
    struct divider divider = {plan,
                              device,
                              over,
                              values,
                              run,
                              .on_host = is_host(device),
                              .count = size_of(over, plan->map.rank, ~0U)};
    bool has_scalars = false;
    uint64_t items = 0;

    memset(run, 0, offsetof(struct reduce_run, targets));
    for (size_t i = 0; i < plan->map.operand_count; i++) {
        if (!plan->uses[i].collector)
            continue;
        divider.targets[i] = &run->targets[run->target_count++];
        *divider.targets[i] = (struct target){.size = values[i].layout->elements};
        has_scalars |= plan->uses[i].collector == SCALAR_COLLECTOR;
    }
    divider.updates = updates_in(plan, divider.count);
    choose_blocks(&divider);
    choose_copies(&divider);
    for (uint32_t pass = 0; divider.count > 0 && pass < plan->pass_count; pass++) {
        run->tilings[pass] = tile(&divider, pass);
        items = MAX(items, run->tilings[pass].items);
    }
    if (plan->scatters || divider.on_host)
        items = MIN(items, divider.blocks_at_once);
    else if (has_scalars)
        items = MIN(items, MANY_WAVES * divider.blocks_at_once);
    run->blocks = (uint32_t)MIN(items, device->max_grid[0]);
    for (size_t i = 0; i < plan->map.operand_count; i++)
        if (plan->uses[i].collector)
            place_partials(&divider, i, is_alone[i]);
}
