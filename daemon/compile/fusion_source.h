/* Writes some fused maps as one. */
#ifndef COMPILE_FUSION_SOURCE_H
#define COMPILE_FUSION_SOURCE_H

#include "common/maps/fusion.h"

struct fused_map {
    struct map_definition definition; /* Free its body. */
    struct map_operand operands[FUSION_MAX_OPERANDS];
    struct map_check checks[FUSION_MAX_OPERANDS];
    char names[FUSION_MAX_OPERANDS][sizeof "gputask_operand_00"];
};

void fusion_define(const struct fusion *fusion, struct fused_map *fused);

#endif
