/* Follows the tasks of the open batch, to tell whether they all lead to one buffer.
 *
 * A read must wait only for the tasks that it depends on, so it is a batch of its own. But if those
 * are all the tasks, it can join their batch, and then reaches the device together with them. */
#ifndef NATIVE_TRAIL_H
#define NATIVE_TRAIL_H

#include "client/python/native/native.h"

/* All zeros for an empty batch. */
struct trail {
    bool is_lost; /* The batch may have a task that is not accounted for. */
    uint32_t tasks, count;
    /* What is written by the tasks that no later one waits for. */
    struct loose_end {
        uint64_t buffer;
        uint32_t task;
    } ends[16];
};

void trail_add(struct trail *trail, const gputask_arg *args, size_t count);
bool trail_leads_to(const struct trail *trail, uint64_t buffer);

static inline void trail_clear(struct trail *trail)
{
    trail->is_lost = false;
    trail->tasks = trail->count = 0;
}

#endif
