/* What a map's source and its launches must agree on. */
#ifndef WORKER_MAP_PLAN_H
#define WORKER_MAP_PLAN_H

#include "daemon/compile/map.h"

static inline bool map_is_passed_buffer(const struct map_operand *operand)
{
    return operand->mode && operand->mode != GPUTASK_REDUCE;
}

size_t map_reduction_count(const struct map_definition *map);
/* The sum of the ranks of its operands. */
size_t map_shape_count(const struct map_definition *map);
/* How many indices a GPU's thread takes at once from a large space. */
uint32_t map_unroll(const struct map_definition *map);

#endif
