#include "daemon/engine/timing.h"

#include "common/must.h"
#include "daemon/engine/engine.h"

/* A sample includes the gaps that the host leaves around the launch. */
enum { BRIEF_NS = 20000, SLOW_NS = ENGINE_SLOW_MS * 1000000 };

struct timing *timing_of(struct timing **timings, const struct device_function *function)
{
    struct timing *timing;
    HASH_FIND_PTR(*timings, &function, timing);
    if (!timing) {
        timing = must(calloc(1, sizeof *timing));
        timing->function = function;
        HASH_ADD_PTR(*timings, function, timing);
    }
    return timing;
}

void timing_learn(struct timing *timing, uint64_t blocks, uint64_t ns)
{
    if (ns < BRIEF_NS) {
        timing->doubted = false;
        if (blocks > timing->brief_blocks)
            timing->brief_blocks = blocks;
        return;
    }
    /* Noise only ever lengthens a sample, so it takes two to overturn a brief one. */
    if (blocks <= timing->brief_blocks) {
        timing->doubted = !timing->doubted;
        if (timing->doubted)
            return;
        timing->brief_blocks = blocks - 1;
    }
    if (timing->long_blocks <= timing->brief_blocks || blocks < timing->long_blocks)
        timing->long_blocks = blocks;
    timing->slow = ns > SLOW_NS;
}

void timing_forget(struct timing **timings, const struct device_function *function)
{
    struct timing *timing;
    HASH_FIND_PTR(*timings, &function, timing);
    if (timing)
        HASH_DEL(*timings, timing);
    free(timing);
}

void timings_free(struct timing **timings)
{
    struct timing *timing = *timings;
    HASH_CLEAR(hh, *timings);
    while (timing) {
        struct timing *next = timing->hh.next;
        free(timing);
        timing = next;
    }
}
