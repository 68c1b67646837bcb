/* Samples how long kernels and chains take. */
#include "daemon/engine/exec/internal.h"

/* A sample includes the gaps that the host leaves around the launch. */
enum { BRIEF_NS = 20000, SLOW_NS = ENGINE_SLOW_MS * 1000000 };

/* A chain that takes over CHAINED_NS a step would have gained from overlap, unless the host just
 * paused. So only after a second one within STRIKES chains do chains stop, for BACKOFF segments. */
enum { CHAINED_NS = 4000, STRIKES = 3, BACKOFF = 256 };

static void learn_function(struct timing *timing, uint64_t blocks, uint64_t ns)
{
    if (ns < BRIEF_NS) {
        timing->outlier = false;
        if (blocks > timing->brief_blocks)
            timing->brief_blocks = blocks;
        return;
    }
    /* Noise only ever lengthens a sample, so it takes two to overturn a brief one. */
    if (blocks <= timing->brief_blocks) {
        timing->outlier = !timing->outlier;
        if (timing->outlier)
            return;
        timing->brief_blocks = blocks - 1;
    }
    if (timing->long_blocks <= timing->brief_blocks || blocks < timing->long_blocks)
        timing->long_blocks = blocks;
    timing->slow = ns > SLOW_NS;
}

struct sample *sample_start(struct work *work, struct device_stream *stream, struct timing *timing,
                            uint64_t count)
{
    struct sample sample = {event_borrow(work, true), event_borrow(work, true), timing, count};
    VECTOR_PUSH(&work->samples, sample);
    work->exec->device->ops->record(stream, sample.start);
    return &work->samples.items[work->samples.count - 1];
}

void sample_learn(struct work *work, const struct sample *sample)
{
    struct exec_client *client = work->client;
    struct device *device = work->exec->device;
    uint64_t ns = device->ops->elapsed_ns(device, sample->start, sample->end);
    if (sample->timing) {
        learn_function(sample->timing, sample->count, ns);
    } else if (ns <= sample->count * CHAINED_NS) {
        client->slow_strikes -= client->slow_strikes > 0;
    } else {
        if (client->slow_strikes)
            client->chain_backoff = BACKOFF;
        client->slow_strikes = STRIKES;
    }
}
