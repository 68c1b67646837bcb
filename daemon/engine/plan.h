#ifndef ENGINE_PLAN_H
#define ENGINE_PLAN_H

#include "daemon/engine/task.h"

struct plan {
    size_t references;
    struct task *loop;                 /* Of one pass. */
    VECTOR(struct variable) variables; /* Sorted by number. */
    struct graph *graph;               /* Of its last run, if the cache still has that. */
    VECTOR(uint64_t) signature;        /* The buffers and scalars of that run. */
    bool promotes;                     /* It had a promoted access when it was recorded. */
    bool knows_conversions;            /* `variables` were gathered after it was bound. */
};

void plan_put(struct plan *plan);
/* Why the plan is unsound, or cannot take the variables of this task; or NULL. */
struct failure *plan_check(const struct task *run);
/* While on, the recorded buffers are `bound` to those of this run. */
void plan_bind(const struct task *run, bool on);
/* Whether a run has the same buffers, addresses and scalars as the last that was asked about. */
bool plan_repeats(const struct task *run);

/* In a list sorted by number; or NULL. */
const struct variable *variable_find(const struct variable *variables, size_t count,
                                     uint32_t number);

#endif
