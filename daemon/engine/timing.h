/* What samples have shown of how long each function runs, whichever client launched it. This
 * steers only how work is launched, and so never changes a result. */
#ifndef ENGINE_TIMING_H
#define ENGINE_TIMING_H

#include "common/hash.h"
#include "daemon/device/device.h"

enum duration {
    DURATION_BRIEF, /* Launching it on a stream would cost about as much as running it. */
    DURATION_LONG,
    DURATION_SLOW, /* So long that few should be launched ahead. */
    DURATION_UNKNOWN,
};

struct timing {
    uint64_t brief_blocks; /* Grids up to this are brief. */
    uint64_t long_blocks;  /* Grids from this on are not; 0 if none is known. */
    bool slow;
    bool doubted;     /* The last sample was long, though it should have been brief. */
    uint64_t sampled; /* Stands for the last flight and grid that were sampled. */
    const struct device_function *function;
    UT_hash_handle hh;
};

static inline enum duration timing_guess(const struct timing *timing, uint64_t blocks)
{
    if (blocks <= timing->brief_blocks)
        return DURATION_BRIEF;
    if (!timing->long_blocks || blocks < timing->long_blocks)
        return DURATION_UNKNOWN;
    return timing->slow ? DURATION_SLOW : DURATION_LONG;
}

struct timing *timing_of(struct timing **timings, const struct device_function *function);
void timing_learn(struct timing *timing, uint64_t blocks, uint64_t ns);
void timing_forget(struct timing **timings, const struct device_function *function);
void timings_free(struct timing **timings);

#endif
