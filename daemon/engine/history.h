/* What has been launched on a buffer that later work may have to follow.
 *
 * Uses come in groups: one write, or any number of reads, or of accumulations. A use follows the
 * group before its own, and so, through that, all earlier ones.
 *
 * In the engine, a mode is GPUTASK_READ, GPUTASK_WRITE or GPUTASK_ACCUMULATE; 0 is no use yet. */
#ifndef ENGINE_HISTORY_H
#define ENGINE_HISTORY_H

#include "common/access.h"

enum { MAX_STREAMS = 64 };

/* A stream, and a position in the order of all launches, from 1. Later marks are greater. */
typedef uint64_t mark;

static inline mark mark_at(uint64_t position, unsigned stream)
{
    return position * MAX_STREAMS + stream;
}

static inline unsigned mark_stream(mark m)
{
    return m % MAX_STREAMS;
}

/* All zeros is an empty history. A group keeps the last mark of each stream. */
struct history {
    mark *spilled; /* Takes over from `marks` when they run out. */
    mark marks[3];
    uint8_t count;
    uint8_t split; /* Where the current group begins. */
    uint8_t mode;  /* Of the current group. */
};

/* The marks that a new use in `mode` must follow. */
const mark *history_before(const struct history *history, unsigned mode, size_t *count);
void history_add(struct history *history, unsigned mode, mark added);
void history_free(struct history *history);

#endif
