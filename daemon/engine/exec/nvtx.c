/* Ranges for a profiler. */
#include <nvtx3/nvToolsExt.h>

#include "daemon/engine/exec/internal.h"

static nvtxDomainHandle_t domain;
static nvtxStringHandle_t registered[TRACE_NAMES];

void trace_init(void)
{
    static const char *const names[TRACE_NAMES] = {
        [TRACE_WORK] = "submission",     [TRACE_STREAMS] = "launch on streams",
        [TRACE_GRAPH] = "launch graph",  [TRACE_BUILD] = "build graph",
        [TRACE_CHAIN] = "refill chains",
    };
    domain = nvtxDomainCreateA("gputask");
    for (int i = 0; i < TRACE_NAMES; i++)
        registered[i] = nvtxDomainRegisterStringA(domain, names[i]);
}

static nvtxEventAttributes_t attributes(enum trace_name name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = registered[name]};
}

uint64_t trace_begin(const char *label)
{
    nvtxEventAttributes_t event = attributes(TRACE_WORK);
    if (label) {
        event.messageType = NVTX_MESSAGE_TYPE_ASCII;
        event.message.ascii = label;
    }
    return nvtxDomainRangeStartEx(domain, &event);
}

void trace_end(uint64_t range)
{
    nvtxDomainRangeEnd(domain, range);
}

void trace_push(enum trace_name name)
{
    nvtxEventAttributes_t event = attributes(name);
    nvtxDomainRangePushEx(domain, &event);
}

void trace_pop(void)
{
    nvtxDomainRangePop(domain);
}
