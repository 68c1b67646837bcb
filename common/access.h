/* The conflict rule: which accesses to one buffer may run at the same time.
 *
 * Reads may overlap with reads, and accumulations with accumulations. Every other pair conflicts,
 * and runs in the order in which it was added. A mode here is a gputask_mode, or 0 for a buffer
 * that has not been accessed yet. */
#ifndef COMMON_ACCESS_H
#define COMMON_ACCESS_H

#include <gputask.h>

/* Whether the two accesses may overlap. */
static inline bool modes_share(unsigned a, unsigned b)
{
    return a == b && (a == GPUTASK_READ || a == GPUTASK_ACCUMULATE);
}

/* A mode that conflicts with everything that `a` or `b` conflicts with. Only `a` may be 0. */
static inline uint8_t modes_merge(unsigned a, unsigned b)
{
    return a == 0 || a == b ? (uint8_t)b : GPUTASK_WRITE;
}

#endif
