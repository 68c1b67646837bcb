/* Host memory that the device can copy at full speed and that clients can map. Making it is slow,
 * so it is made in the background, pooled and kept. */
#ifndef ENGINE_HOST_H
#define ENGINE_HOST_H

#include "daemon/engine/turn.h"

struct host {
    struct pool pool;
    uint64_t limit, used;
    bool growing;
    struct failure *refusal; /* Of the last attempt to grow, for the task that needed it. */
    uint64_t refused_size;
};

void host_setup(struct engine *engine, uint64_t limit);
/* `size` is not 0. A failure names `task`. */
enum outcome host_take(struct turn *turn, const struct task *task, uint64_t size,
                       struct block **block);
void host_give(struct engine *engine, struct block *block, uint64_t size);
/* Gives back the buffer's `host_block`. */
void host_drop_copy(struct buffer *buffer);
/* A small copy keeps a whole piece. Drops the spare ones that keep a condemned piece, or any piece
 * once the clients have gone. */
void host_loosen(struct engine *engine);
/* Ends empty pieces until no more than `keep` bytes are reserved. */
void host_trim(struct engine *engine, uint64_t keep);
/* Blocks. */
void host_free(struct engine *engine);

static inline void *host_memory(const struct block *block)
{
    return (void *)(uintptr_t)block->address; // NOLINT(performance-no-int-to-ptr)
}

static inline struct place host_place(const struct block *block)
{
    if (!block)
        return (struct place){0};
    return (struct place){&block->piece->area, block->address - block->piece->address};
}

#endif
