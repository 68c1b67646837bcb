/* Chooses how a GPU's threads cover the range of one run of a map.
 *
 * A small range gets the *plain* walk: a thread for each point, and one copy of the body, which is
 * quick to compile. A large range needs several loads in flight for each thread to keep the memory
 * busy, so each thread takes several points:
 *
 * - *Quads* are four neighbours, or more of a narrow type, whose elements move in one wide load or
 *   store.
 * - *Strides* are four points a block apart. They are as fast for any type but the narrowest, and
 *   also suit 8-byte types and stores that cannot be wide. So reductions use them.
 * - *Tiles* keep a stencil's neighbours in the cache, and let a transpose read whole rows.
 *
 * The walk fixes the order of a reduction, so for a map that reduces, its kind follows from the
 * range alone. What is done for each operand changes no result. */
#include "daemon/compile/map_grid.h"

#include "common/types.h"
#include "common/util.h"

enum {
    RESIDENT_THREADS_PER_MULTIPROCESSOR = 2048,
    /* A range is large from so many times the threads that the GPU holds. A body with a loop may
     * take long at each point, so it keeps a thread for each until there are plenty. */
    LARGE = 2,
    LARGE_WITH_LOOP = 16,

    TURNING_STEPS = 8, /* Makes a tile's columns as long as a warp. */
    WIDE_BYTES = 16,   /* Of the widest load. */

    /* Leaves room for a tile or a span past the end. */
    NARROW_LIMIT = INT32_MAX - WIDE_BYTES * BLOCK,

    /* In tokens. Copies of a longer body would be slow to compile. */
    LONG_BODY = 2000,
    LONG_BODY_WITH_LOOP = 150,

    HELD_BYTES = 512,   /* Of a thread's elements, in registers. */
    TURNED_BYTES = 16,  /* Of one point's elements, in shared memory. */
    MOST_OPERANDS = 64, /* Those that a set can hold. */
};

struct run {
    const struct map_definition *map;
    const struct map_scan *scan;
    const uint64_t *over;
    const union map_value *values;
};

static bool is_array(const struct run *run, size_t n)
{
    return map_is_passed_buffer(&run->map->operands[n]) && run->map->operands[n].rank > 0;
}

static bool may_write(const struct run *run, size_t n)
{
    return run->map->operands[n].mode != GPUTASK_READ || run->map->may_cast;
}

/* Whether nothing is stored into its buffer, or read back from it, under another name. */
static bool is_apart(const struct run *run, size_t n)
{
    for (size_t other = 0; other < run->map->operand_count; other++)
        if (other != n && map_is_passed_buffer(&run->map->operands[other]) &&
            run->values[other].layout == run->values[n].layout &&
            (may_write(run, n) || may_write(run, other)))
            return false;
    return true;
}

/* Whether each point's element may be loaded before the body runs, and stored after it. The element
 * must exist even if the body would skip it, and if it is written it must be that point's alone. */
static bool can_hold(const struct run *run, size_t n)
{
    const struct map_operand *operand = &run->map->operands[n];
    const struct map_use *use = &run->scan->uses[n];

    if (n >= MOST_OPERANDS || !is_array(run, n) || !use->single || !is_apart(run, n) ||
        operand->mode == GPUTASK_ACCUMULATE)
        return false;
    for (uint32_t axis = 0; axis < operand->rank; axis++)
        if (run->values[n].layout->shape[axis] < run->over[part_for(use->indices, axis)])
            return false;
    return operand->mode == GPUTASK_READ || has_every_index(use, operand->rank, run->map->rank);
}

/* Whether the range's nth point is the array's nth element. */
static bool has_shape_of_range(const struct run *run, size_t n)
{
    const gputask_layout *layout = run->values[n].layout;

    return layout->rank == run->map->rank && layout->shape[0] >= run->over[0] &&
           memcmp(layout->shape + 1, run->over + 1, (layout->rank - 1) * sizeof *run->over) == 0;
}

static bool can_be_wide(const struct run *run, size_t n)
{
    return can_hold(run, n) && has_shape_of_range(run, n) &&
           is_in_order(&run->scan->uses[n], run->map->rank);
}

/* The index along which the elements of an array that can be held are neighbours. */
static uint32_t last_index(const struct run *run, size_t n)
{
    return part_for(run->scan->uses[n].indices, run->map->operands[n].rank - 1);
}

/* Whether threads along dimension x would each read another row of it. */
static bool is_crosswise(const struct run *run, size_t n, uint32_t x)
{
    return run->map->operands[n].mode == GPUTASK_READ && can_hold(run, n) &&
           last_index(run, n) != x &&
           indices_in(&run->scan->uses[n], run->map->operands[n].rank) >> x & 1;
}

/* Whether at most a quarter of the tiles' area would lie outside the range. */
static bool tiles_fit(const uint64_t *over, const struct map_walk *walk)
{
    uint64_t width = over[walk->x], height = over[walk->y];

    return (double)width * (double)height >=
           0.75 * (double)roundup(width, TILE_WIDTH) * (double)roundup(height, tile_height(walk));
}

/* For a map that does not reduce. Rows follow what it stores. */
static bool wants_tiles(const struct run *run, struct map_walk *walk)
{
    const struct map_definition *map = run->map;
    bool wanted = false;

    for (size_t n = map->operand_count; n-- > 0;)
        if (map->operands[n].mode != GPUTASK_READ && can_hold(run, n))
            walk->x = (uint8_t)last_index(run, n);
    if (walk->x != map->rank - 1)
        walk->y = (uint8_t)(map->rank - 1);
    for (size_t n = 0; n < map->operand_count; n++) {
        if (!is_array(run, n) || !run->scan->uses[n].is_named || map->operands[n].rank < 2)
            continue;
        if (is_crosswise(run, n, walk->x)) {
            walk->y = (uint8_t)last_index(run, n);
            walk->steps = TURNING_STEPS;
        }
        wanted |= !can_be_wide(run, n);
    }
    return wanted;
}

/* For a map that does not reduce: how many neighbours a thread should take, so that its largest
 * elements fill one wide load. 0 if it should take none. */
static uint8_t neighbours_for(const struct run *run)
{
    size_t largest = 1;
    bool all_wide = true;

    for (size_t n = 0; n < run->map->operand_count; n++) {
        const struct map_operand *operand = &run->map->operands[n];
        if (!is_array(run, n) || !run->scan->uses[n].is_named)
            continue;
        largest = MAX(largest, type_size(operand->type));
        if (can_be_wide(run, n))
            continue;
        all_wide = false;
        if (operand->mode == GPUTASK_WRITE || operand->mode == GPUTASK_RW)
            return 0;
    }
    size_t count = WIDE_BYTES / largest;
    if (count < QUAD)
        return 0;
    return all_wide && count * run->scan->length < LONG_BODY ? (uint8_t)count : QUAD;
}

static void choose_kind(const struct run *run, struct map_walk *walk)
{
    bool reduces = map_reduction_count(run->map) > 0;
    bool unrolls = run->scan->length < (run->scan->has_loop ? LONG_BODY_WITH_LOOP : LONG_BODY);
    uint8_t neighbours = 0;

    if (run->map->rank > 1) {
        struct map_walk tiles = {MAP_TILES, QUAD, .x = (uint8_t)(run->map->rank - 1),
                                 .y = (uint8_t)(run->map->rank - 2)};
        if ((reduces || wants_tiles(run, &tiles)) && tiles_fit(run->over, &tiles))
            *walk = tiles;
    }
    if (walk->kind != MAP_TILES) {
        if (!reduces && unrolls && !run->scan->has_loop)
            neighbours = neighbours_for(run);
        walk->kind = neighbours ? MAP_QUADS : MAP_STRIDES;
        walk->steps = neighbours ? neighbours : QUAD;
    }
    walk->lanes = !unrolls ? 1 : walk->steps * run->scan->length < LONG_BODY ? walk->steps : QUAD;
}

/* A window needs a thread's points to be neighbours along dimension y. */
static bool can_have_window(const struct run *run, size_t n, const struct map_walk *walk)
{
    return n < MOST_OPERANDS && run->scan->uses[n].stencil && !may_write(run, n) &&
           is_apart(run, n) && walk->lanes > 1 &&
           (walk->kind == MAP_TILES || (walk->kind == MAP_QUADS && run->map->rank == 1));
}

/* A guess. In a much larger array, the subscripts may lead far from the point. */
static bool is_worth_reading_ahead(const struct run *run, size_t n, const struct map_walk *walk)
{
    if (!run->scan->uses[n].near || run->map->operands[n].mode == GPUTASK_WRITE)
        return false;
    for (uint32_t axis = 0; axis < run->map->rank; axis++)
        if (run->values[n].layout->shape[axis] > run->over[axis] + run->over[axis] / 4)
            return false;
    return walk->kind == MAP_TILES || has_shape_of_range(run, n);
}

static void choose_operands(const struct run *run, struct map_walk *walk)
{
    const struct map_definition *map = run->map;
    size_t held_bytes = 0, turned_bytes = 0, room = HELD_BYTES / MAX(walk->lanes, QUAD);
    bool stores_elsewhere = false;

    /* Bodies that cast, such as that of a swap, were measured to run slower when restricted. */
    walk->restricted = !map->may_cast;
    for (size_t n = 0; n < map->operand_count; n++) {
        const struct map_operand *operand = &map->operands[n];
        size_t size = type_size(operand->type);
        /* Each lane keeps the address that it will store to, unless that is simple to work out. */
        size_t cost =
            size + (operand->mode != GPUTASK_READ && map->rank > 1 && walk->kind != MAP_QUADS
                        ? sizeof(device_address)
                        : 0);
        uint64_t bit = n < MOST_OPERANDS ? UINT64_C(1) << n : 0;

        if (!map_is_passed_buffer(operand))
            continue;
        walk->restricted &= is_apart(run, n);
        if (walk->kind == MAP_TILES && is_crosswise(run, n, walk->x) &&
            last_index(run, n) == walk->y && turned_bytes + size <= TURNED_BYTES) {
            turned_bytes += size;
            walk->turned |= bit;
        } else if (can_hold(run, n) && held_bytes + cost <= room) {
            held_bytes += cost;
            walk->held |= bit;
            if (walk->kind == MAP_QUADS && walk->lanes == walk->steps && can_be_wide(run, n))
                walk->wide |= bit;
        } else if (can_have_window(run, n, walk) && held_bytes + 2 * size <= room) {
            held_bytes += 2 * size;
            walk->windows |= bit;
        } else {
            stores_elsewhere |= may_write(run, n);
            if (is_worth_reading_ahead(run, n, walk))
                walk->read_ahead |= bit;
        }
    }
    /* Restricted pointers let loads pass stores, but keep a kernel from starting early. */
    walk->restricted &= stores_elsewhere;
    walk->uses = run->scan->uses;
}

struct map_walk map_choose_walk(const struct map_definition *map, const struct map_scan *scan,
                                const struct device *device, const uint64_t *over,
                                const union map_value *values, bool planned)
{
    const struct run run = {map, scan, over, values};
    struct map_walk walk = {0};
    uint64_t count = 1, longest = 0;
    uint64_t resident = (uint64_t)device->multiprocessors * RESIDENT_THREADS_PER_MULTIPROCESSOR;

    if (is_host(device))
        return walk;
    for (uint32_t axis = 0; axis < map->rank; axis++)
        count *= over[axis];
    for (size_t n = 0; n < map->operand_count; n++)
        for (uint32_t axis = 0; axis < map->operands[n].rank; axis++)
            longest = MAX(longest, values[n].layout->shape[axis]);
    if (count >
        resident * (scan->has_loop && !map_reduction_count(map) ? LARGE_WITH_LOOP : LARGE)) {
        choose_kind(&run, &walk);
        choose_operands(&run, &walk);
        /* The kernel would need a second copy of a long body, or too many comparisons. */
        if (planned && (scan->length >= LONG_BODY || map->operand_count > MOST_OPERANDS))
            walk = (struct map_walk){
                .kind = walk.kind, .steps = walk.steps, .lanes = 1, .x = walk.x, .y = walk.y};
        walk.tests_aliases = planned && (walk.restricted || staged_operands(&walk));
    }
    walk.narrow = MAX(count, longest) < NARROW_LIMIT;
    walk.once = map_grid_covers(map, &walk, device, over);
    return walk;
}

bool map_walks_equal(const struct map_walk *a, const struct map_walk *b)
{
    return a->kind == b->kind && a->steps == b->steps && a->lanes == b->lanes && a->x == b->x &&
           a->y == b->y && a->narrow == b->narrow && a->once == b->once &&
           a->restricted == b->restricted && a->tests_aliases == b->tests_aliases &&
           a->held == b->held && a->wide == b->wide && a->turned == b->turned &&
           a->windows == b->windows && a->read_ahead == b->read_ahead;
}
