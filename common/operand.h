/* The limits on a map's operands and their names. The worker enforces them, and `gputask check`
 * applies them in advance. */
#ifndef COMMON_OPERAND_H
#define COMMON_OPERAND_H

#include "common/error.h"

enum { MAP_MAX_RANK = GPUTASK_MAX_RANK, MAP_MAX_OPERANDS = 256 };

bool operand_name_check(const char *name, struct error *error);

#endif
