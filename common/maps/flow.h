/* What a map's body does with the elements of its operands, as far as its text proves. */
#ifndef COMMON_MAPS_FLOW_H
#define COMMON_MAPS_FLOW_H

#include "common/maps/map.h"

struct map_flow {
    /* It can run within the body of another map, as fast and with the same bits. */
    bool fusible;
    bool unchecked; /* It has the pragma that says so. */
    /* These have the map's rank, and each index uses only its own element: `x[i]`, `m[i][j]`. */
    operand_set elementwise;
    /* Each index has an element of its own, as in those or in `m[j][i]`, and stores into it before
     * it reads it, on every path. */
    operand_set overwritten;
    /* Arrays whose name stands only before subscripts that have indices, or before `.shape`. */
    operand_set subscripted;
};

struct map_flow map_flow_of(const struct map_definition *map, const struct map_scan *scan);
/* Whether such an operand has no other elements than those of the range. `indices` is as in
 * map_use. */
bool map_covers(const uint64_t *over, const gputask_layout *layout, uint32_t indices);
/* The body, to free(), with `x` for each `x[i]` and `gputask_shape` for each `x.shape`, where x is
 * among the elementwise `operands`. Another operand is renamed if `names` has one for it. */
char *map_body_without_subscripts(const struct map_definition *map, operand_set operands,
                                  const char *const *names);

#endif
