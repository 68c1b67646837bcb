/* For a build without NVTX. */
#include "daemon/engine/exec/internal.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct trace *trace_create(void)
{
    return NULL;
}

void trace_destroy(struct trace *trace)
{
}

uint64_t trace_begin(struct trace *trace, const char *label)
{
    return 0;
}

void trace_end(struct trace *trace, uint64_t range)
{
}
void trace_push(struct trace *trace, enum trace_name name)
{
}
void trace_pop(struct trace *trace)
{
}
