/* Launches the tasks that take more than one turn or that the host must judge: loops, runs of plans
 * and routines that have a status. Such a task holds all its buffers until its last step is
 * launched and known to be sound, and fails as a whole. */
#ifndef ENGINE_CURSOR_H
#define ENGINE_CURSOR_H

#include "daemon/engine/lookahead.h"

/* Where the device leaves what the host is to judge. */
union verdict {
    int32_t status;
    uint64_t condition;
};

struct cursor {
    const struct task *next; /* To be started, or NULL to look in the innermost loop. */
    bool stepwise;           /* Its steps are not one graph, and have not been awaited. */
    size_t depth;
    struct frame {
        const struct task *loop;
        uint64_t passes; /* Begun. */
        size_t index;    /* Of the next task in this pass. */
        bool tested;     /* The condition holds for the next pass. */
    } frames[ENGINE_MAX_DEPTH + 1];

    enum awaits { AWAITS_NOTHING, AWAITS_STATUS, AWAITS_CONDITION } awaits;
    const struct task *awaited;
    struct block *verdict;
    struct lookahead *lookahead; /* Of the innermost loop, while it has passes launched ahead. */
};

enum outcome cursor_advance(struct turn *turn);
/* Whether its flight has yet to be judged. */
bool cursor_awaits(const struct cursor *cursor);
void cursor_free(struct task *task);

#endif
