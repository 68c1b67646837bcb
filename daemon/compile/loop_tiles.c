/* Decides whether a `repeat` of stencils runs in tiles, and how large they are.
 *
 * A block loads a *window*, which is a tile of the arrays with a halo around it, into shared
 * memory. It runs several passes there, while the part that is still valid shrinks, and then stores
 * the tile. That is one *round*. So the blocks wait for each other, and the arrays go through
 * device memory, only once for several passes. Windows wrap around the arrays' edges, which serves
 * periodic stencils and does no harm to others.
 *
 * How far a body reaches is only guessed here, and checked as it runs. After a *miss*, which a bad
 * subscript is too, the kernel gives up that round, and the loop goes on in another way. So a round
 * never writes where it reads: each array has a spare copy. */
#include "daemon/compile/loop.h"

#include "common/maps/flow.h"
#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/map_grid.h"

enum { ALIGNMENT = 256, MAX_THREADS = 1024 };

/* What things take on one multiprocessor, in cycles. These were fitted on an H100. */
enum {
    LANES = 128,
    CELL_LATENCY = 60,
    BLOCK_BARRIER = 40,
    GRID_BARRIER = 1900,
    LOAD_LATENCY = 1200,
    CACHE_BYTES = 32,  /* In each cycle. */
    MEMORY_BYTES = 13, /* The same for arrays that are larger than the cache. */
    CACHE_SIZE = 24 << 20,
};

/* What one pass does for each point. */
struct demand {
    uint64_t rows, columns;
    uint32_t rank, reach;
    uint32_t bytes, live_bytes; /* Of the arrays in windows. */
    uint32_t step_bytes;        /* That its steps move when they run one by one. */
    uint32_t steps, barriers, instructions;
};

uint32_t loop_radius(const struct loop_step *step, size_t operand)
{
    const struct map_use *use = &step->scan->uses[operand];
    uint32_t radius = !loop_is_elementwise(step, operand);

    for (uint32_t axis = 0; axis < step->map->rank; axis++)
        radius = MAX(radius, MAX(part_for(use->before, axis), part_for(use->after, axis)));
    return radius;
}

struct loop_reach loop_reach(const struct loop_definition *loop, const struct loop_layout *layout,
                             const struct loop_step *step)
{
    struct loop_reach reach = {0};

    for (size_t i = 0; step->map && i < step->map->operand_count; i++) {
        gputask_mode mode = step->map->operands[i].mode;
        if (!mode || !(loop_changed(layout) & bit(loop_operands(loop, step)[i].number)))
            continue;
        reach.uses = MAX(reach.uses, loop_radius(step, i));
        if (mode != GPUTASK_READ)
            reach.stores = MAX(reach.stores, loop_radius(step, i));
    }
    return reach;
}

static bool map_suits(const struct loop_definition *loop, const struct loop_layout *layout,
                      const struct loop_step *step, const gputask_layout *range)
{
    if (step->map->rank != range->rank || step->scan->picks_index ||
        map_reduction_count(step->map) ||
        memcmp(step->over, range->shape, range->rank * sizeof *step->over) != 0)
        return false;
    for (size_t i = 0; i < step->map->operand_count; i++) {
        const struct map_use *use = &step->scan->uses[i];
        if (step->map->operands[i].mode && use->is_named &&
            loop_changed(layout) & bit(loop_operands(loop, step)[i].number) && !use->near)
            return false;
    }
    return true;
}

/* The buffers whose contents a pass may still need as it begins. */
static uint64_t find_live(const struct loop_definition *loop, const struct loop_layout *layout)
{
    uint64_t live = loop_changed(layout);

    for (size_t at = loop->steps.count; at-- > 0;) {
        const struct loop_step *step = &loop->steps.items[at];
        const struct loop_operand *operands = loop_operands(loop, step);
        operand_set overwritten = step->map ? map_flow_of(step->map, step->scan).overwritten : 0;
        uint64_t replaced = 0, used = 0;
        if (step->kind == LOOP_COPY || step->kind == LOOP_FILL)
            replaced = bit(operands[0].number);
        if (step->kind == LOOP_COPY)
            used = bit(operands[1].number);
        for (size_t i = 0; step->map && i < step->map->operand_count; i++)
            if (step->map->operands[i].mode)
                *(operand_set_has(overwritten, i) ? &replaced : &used) |= bit(operands[i].number);
        live = loop_through_swap(loop, step, (live & ~replaced) | used);
    }
    return live & loop_changed(layout);
}

static void add_step(const struct loop_definition *loop, const struct loop_layout *layout,
                     size_t number, struct demand *demand)
{
    const struct loop_step *step = &loop->steps.items[number];
    const struct loop_reach reach = loop_reach(loop, layout, step);
    size_t operands = step->map ? step->map->operand_count : step->kind == LOOP_COPY ? 2 : 1;

    demand->barriers += !!(layout->barrier_before & bit(number));
    if (step->kind == LOOP_SWAP)
        return;
    demand->steps++;
    demand->reach += reach.uses + reach.stores;
    demand->instructions += 8 + (step->map ? step->scan->length / 4 : 0);
    demand->instructions += layout->calls & bit(number) ? step->scan->length : 0;
    for (size_t i = 0; step->map && i < operands; i++)
        if (step->scan->uses[i].near && !step->scan->uses[i].stencil)
            demand->instructions += step->scan->length / 4;
    for (size_t i = 0; i < operands; i++)
        if (!step->map || step->map->operands[i].rank > 0)
            demand->step_bytes +=
                type_size(loop->buffers.items[loop_operands(loop, step)[i].number].type);
}

/* False unless all that the loop changes, and all its steps, have one shape. */
static bool find_demand(const struct loop_definition *loop, struct loop_layout *layout,
                        struct demand *demand)
{
    if (!loop_changed(layout) || layout->takes_addresses)
        return false;
    const gputask_layout *range = &loop->buffers.items[__builtin_ctzll(loop_changed(layout))];
    if (range->rank < 1 || range->rank > 2)
        return false;
    *demand = (struct demand){.rows = range->rank == 2 ? range->shape[0] : 1,
                              .columns = range->shape[range->rank - 1],
                              .rank = range->rank};
    for (size_t i = 1; i + 1 < loop->steps.count; i++) {
        const struct loop_step *step = &loop->steps.items[i];
        if (step->kind == LOOP_BEGIN || step->kind == LOOP_TEST ||
            (step->map && !map_suits(loop, layout, step, range)))
            return false;
        add_step(loop, layout, i, demand);
    }
    layout->tiles.live = find_live(loop, layout);
    for (size_t i = 0; i < loop->buffers.count; i++) {
        const gputask_layout *buffer = &loop->buffers.items[i];
        if (!(loop_changed(layout) & bit(i)))
            continue;
        if (buffer->rank != range->rank ||
            memcmp(buffer->shape, range->shape, range->rank * sizeof *range->shape) != 0)
            return false;
        demand->bytes += type_size(buffer->type);
        demand->live_bytes += layout->tiles.live & bit(i) ? type_size(buffer->type) : 0;
    }
    return demand->steps > 0;
}

static double bytes_a_cycle(const struct demand *demand)
{
    return demand->rows * demand->columns * demand->bytes > CACHE_SIZE ? MEMORY_BYTES : CACHE_BYTES;
}

static uint64_t tile_count(const struct demand *demand, const struct loop_tiles *tiles)
{
    return howmany(demand->columns, tiles->width - 2 * tiles->halo) *
           (demand->rank == 1 ? 1 : howmany(demand->rows, tiles->height - 2 * tiles->halo));
}

/* With more tiles than multiprocessors, each has two blocks, of which one computes while the other
 * loads. */
static uint32_t threads_for(const struct demand *demand, const struct loop_tiles *tiles,
                            bool shared)
{
    uint32_t most = shared ? MAX_THREADS / 2 : MAX_THREADS;

    if (demand->rank == 1)
        return MIN(tiles->width, most);
    return tiles->width * howmany(tiles->height, howmany(tiles->height, most / tiles->width));
}

static double cycles_in_tiles(const struct demand *demand, const struct loop_tiles *tiles,
                              uint32_t multiprocessors)
{
    uint64_t waves = howmany(tile_count(demand, tiles), multiprocessors);
    uint32_t cells = tiles->height * tiles->width;
    uint32_t rows = demand->rank == 1 ? 1 : tiles->height - tiles->halo;
    uint32_t threads = threads_for(demand, tiles, waves > 1), turns = howmany(cells, threads);
    double pass =
        MAX(rows * tiles->width * demand->instructions / LANES * roundup(threads, WARP) / threads,
            turns * demand->steps * CELL_LATENCY / MIN(waves, 2)) +
        demand->barriers * BLOCK_BARRIER;
    double moving = LOAD_LATENCY + 2 * cells * demand->live_bytes / bytes_a_cycle(demand);

    return (double)waves * pass + ((double)waves * moving + GRID_BARRIER) / tiles->passes;
}

static double cycles_otherwise(const struct demand *demand, uint32_t multiprocessors)
{
    double points = (double)(demand->rows * demand->columns) / multiprocessors;
    /* A map's own kernel has no constant sizes, and so more instructions. */
    double computing = 1.5 * points * demand->instructions / LANES;
    double moving = points * demand->step_bytes / bytes_a_cycle(demand);

    return MAX(computing, moving) + MIN(computing, moving) / 3 + demand->barriers * GRID_BARRIER;
}

/* For each block, when two share a multiprocessor. */
static uint32_t shared_memory_of(const struct device *device)
{
    unsigned long generation = loop_architecture(device) / 10;

    return (generation == 9 || generation == 10 ? 96 : generation >= 8 ? 48 : 30) << 10;
}

static void search(const struct demand *demand, const struct device *device,
                   struct loop_tiles *best)
{
    static const uint32_t depths[] = {2, 3, 4, 6, 8, 12, 16, 25, 50, 100};
    const uint32_t most_cells = shared_memory_of(device) / demand->bytes;
    const bool flat = demand->rank == 1;
    /* Tiles must promise a clear gain. */
    double least = 0.8 * cycles_otherwise(demand, device->multiprocessors);

    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        struct loop_tiles tiles = {
            .live = best->live, .passes = depths[i], .halo = depths[i] * demand->reach};
        for (tiles.width = roundup(2 * tiles.halo + 1, flat ? 256 : 16);
             tiles.width <= (flat ? most_cells : 256); tiles.width += flat ? 256 : 16)
            for (tiles.height = flat ? 1 : roundup(2 * tiles.halo + 1, 4);
                 tiles.height <= (flat ? 1 : MIN(most_cells / tiles.width, 256));
                 tiles.height += 4) {
                double cycles = cycles_in_tiles(demand, &tiles, device->multiprocessors);
                if (cycles < least) {
                    least = cycles;
                    *best = tiles;
                }
            }
    }
}

uint64_t loop_tiles_offset(const struct loop_definition *loop, uint64_t buffers, size_t number,
                           uint64_t elements)
{
    uint64_t offset = 0;

    for (size_t i = 0; i < number; i++)
        if (buffers & bit(i))
            offset += roundup(elements * type_size(loop->buffers.items[i].type), ALIGNMENT);
    return offset;
}

bool loop_choose_tiles(const struct loop_definition *loop, const struct device *device,
                       struct loop_layout *layout)
{
    struct loop_tiles *tiles = &layout->tiles;
    struct demand demand;

    if (layout->largest_count <= LOOP_ONE_BLOCK_COUNT || !find_demand(loop, layout, &demand) ||
        demand.reach == 0)
        return false;
    search(&demand, device, tiles);
    if (!tiles->passes)
        return false;
    uint64_t count = tile_count(&demand, tiles);
    layout->geometry = (gputask_geometry){
        .grid = {(uint32_t)MIN(count, 2 * device->multiprocessors), 1, 1},
        .block = {threads_for(&demand, tiles, count > device->multiprocessors), 1, 1},
        .shared_memory =
            (uint32_t)loop_tiles_offset(loop, loop_changed(layout), loop->buffers.count,
                                        (uint64_t)tiles->height * tiles->width),
        .flags = GPUTASK_COOPERATIVE,
    };
    layout->spare_size =
        loop_tiles_offset(loop, tiles->live, loop->buffers.count, demand.rows * demand.columns);
    return true;
}
