/* A client's turn: its ready tasks become the segments of one flight. */
#ifndef ENGINE_TURN_H
#define ENGINE_TURN_H

#include "daemon/engine/queue.h"

struct turn {
    struct engine *engine;
    struct client *client;
    struct flight *flight;
    struct task *task; /* The one that holds the buffers: for a recorded task, its loop or run. */
    task_heap *aside;  /* With OUTCOME_PARKED: where the task waits, if not among the parked. */
    struct buffer *guard; /* While passes are launched ahead: what turns their steps off. */
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,     /* The turn's task has its failure. */
    OUTCOME_PARKED,     /* Nothing was done that cannot be done again. */
    OUTCOME_UNFINISHED, /* It goes on in a later turn. */
    OUTCOME_AWAITING,   /* It goes on when this flight has ended. */
    OUTCOME_SUSPENDED,  /* It goes on when its lookahead makes it ready. */
    OUTCOME_STARVED,    /* It goes on when its client has sent more. */
};

void turn_take(struct client *client);
bool turn_is_due(const struct client *client);
/* Fails the turn's task for what is wrong with `task`. */
enum outcome turn_fail(struct turn *turn, const struct task *task, const struct error *error);

#endif
