/* Checks the choices that a client makes. Each process that is told one checks it before use. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <inttypes.h>

#include "common/error.h"

static inline bool executor_check(int64_t executor, struct error *error)
{
    return (executor >= GPUTASK_AUTO && executor <= GPUTASK_GRAPH) ||
           error_set(error, GPUTASK_INVALID, "%" PRId64 " is not an executor", executor);
}

static inline bool priority_check(int64_t priority, struct error *error)
{
    return (priority >= GPUTASK_LOW && priority <= GPUTASK_HIGH) ||
           error_set(error, GPUTASK_INVALID, "%" PRId64 " is not a priority", priority);
}

#endif
