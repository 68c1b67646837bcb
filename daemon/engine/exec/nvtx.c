/* Ranges for a profiler. */
#include <nvtx3/nvToolsExt.h>

#include "daemon/engine/exec/internal.h"

struct trace {
    nvtxDomainHandle_t domain;
    nvtxStringHandle_t names[TRACE_NAMES];
};

struct trace *trace_create(void)
{
    static const char *const names[TRACE_NAMES] = {
        [TRACE_WORK] = "submission",     [TRACE_STREAMS] = "launch on streams",
        [TRACE_GRAPH] = "launch graph",  [TRACE_BUILD] = "build graph",
        [TRACE_CHAIN] = "refill chains",
    };
    struct trace *trace = must(malloc(sizeof *trace));
    trace->domain = nvtxDomainCreateA("gputask");
    for (int i = 0; i < TRACE_NAMES; i++)
        trace->names[i] = nvtxDomainRegisterStringA(trace->domain, names[i]);
    return trace;
}

void trace_destroy(struct trace *trace)
{
    nvtxDomainDestroy(trace->domain);
    free(trace);
}

static nvtxEventAttributes_t attributes(const struct trace *trace, enum trace_name name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = trace->names[name]};
}

uint64_t trace_begin(struct trace *trace, const char *label)
{
    nvtxEventAttributes_t event = attributes(trace, TRACE_WORK);
    if (label) {
        event.messageType = NVTX_MESSAGE_TYPE_ASCII;
        event.message.ascii = label;
    }
    return nvtxDomainRangeStartEx(trace->domain, &event);
}

void trace_end(struct trace *trace, uint64_t range)
{
    nvtxDomainRangeEnd(trace->domain, range);
}

void trace_push(struct trace *trace, enum trace_name name)
{
    nvtxEventAttributes_t event = attributes(trace, name);
    nvtxDomainRangePushEx(trace->domain, &event);
}

void trace_pop(struct trace *trace)
{
    nvtxDomainRangePop(trace->domain);
}
