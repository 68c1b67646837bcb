/* Chooses how a GPU's threads cover the range of one run of a map. */
#include "daemon/compile/map_grid.h"

#include "common/util.h"

/* Leaves room for a tile or a span past the end. */
enum { NARROW_LIMIT = INT32_MAX - QUAD * BLOCK };

struct map_walk map_choose_walk(const struct map_definition *map, const struct map_scan *scan,
                                const struct device *device, const uint64_t *over,
                                const union map_value *values)
{
    struct map_walk walk = {0};
    uint64_t count = 1, longest = 0;

    (void)scan;
    if (is_host(device))
        return walk;
    for (uint32_t axis = 0; axis < map->rank; axis++)
        count *= over[axis];
    for (size_t n = 0; n < map->operand_count; n++)
        for (uint32_t axis = 0; axis < map->operands[n].rank; axis++)
            longest = MAX(longest, values[n].layout->shape[axis]);
    walk.narrow = MAX(count, longest) < NARROW_LIMIT;
    walk.once = map_grid_covers(map, &walk, device, over);
    return walk;
}

bool map_walks_equal(const struct map_walk *a, const struct map_walk *b)
{
    return a->kind == b->kind && a->lanes == b->lanes && a->x == b->x && a->y == b->y &&
           a->narrow == b->narrow && a->once == b->once && a->restricted == b->restricted &&
           a->held == b->held && a->wide == b->wide && a->turned == b->turned &&
           a->windows == b->windows && a->read_ahead == b->read_ahead;
}
