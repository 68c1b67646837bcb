/* Places buffers on the device, and evicts others to make room.
 *
 * A task gets all its memory or none. The first that cannot is *hungry*: it chooses victims, which
 * no task may use until they have left, and nobody else gets memory before it. So it gets its
 * turn, however busy the others are. It loses that right when something else holds it up. */
#ifndef ENGINE_MEMORY_H
#define ENGINE_MEMORY_H

#include "daemon/engine/turn.h"

struct memory {
    struct pool pool;
    uint64_t limit, used;
    uint64_t named;           /* Of `used`, outside the pool. */
    uint64_t leaving;         /* Of `used`. */
    struct buffer *residents; /* Not leaving; least recently used first. */
    const struct task *hungry;
    bool evicting; /* What it waits for is that buffers leave. */
    bool deferred; /* Some client may have tasks set aside for its sake. */
    VECTOR(struct buffer *) placing;
};

void memory_setup(struct engine *engine, uint64_t limit);
/* Unmaps empty pieces until no more than `keep` bytes are reserved. */
void memory_trim(struct engine *engine, uint64_t keep);

enum outcome memory_place(struct turn *turn, const struct task *task, bool may_replace);

/* Makes sure that the task's buffers are unspoiled and on the device. Those that it replaces get no
 * contents, if `may_replace`: nothing may then come between this and its step. */
static inline enum outcome memory_prepare(struct turn *turn, const struct task *task,
                                          bool may_replace)
{
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct buffer *buffer = task->accesses[i].buffer->bound;
        if (!buffer->on_device || buffer->leaving || buffer->spoiled)
            return memory_place(turn, task, may_replace);
    }
    return OUTCOME_DONE;
}

/* Whether all of a loop's buffers could be prepared at once. None may be spoiled, since only going
 * through the body shows whether such a one is replaced before it is used. */
bool memory_suits_all(struct engine *engine, const struct task *loop);
/* Makes sure that the host has the contents, which the device has, by `written_back`. */
enum outcome memory_write_back(struct turn *turn, const struct task *task, struct buffer *buffer);
/* Counts the `device_block` that it has been given. */
void memory_occupy(struct buffer *buffer);
/* Makes it the most recently used. */
void memory_touch(struct buffer *buffer);
/* Makes it leave the device, which it does in memory_vacate(). */
void memory_dismiss(struct buffer *buffer);
void memory_vacate(struct buffer *buffer);
/* The hungry task wants no more. */
void memory_satisfy(struct engine *engine);
/* Ends a hunger that is not about to be stilled. */
void memory_review(struct engine *engine);

#endif
