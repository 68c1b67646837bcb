/* Launches the passes of a `while` loop before the host knows whether they are wanted.
 *
 * Reading the condition on the host costs a round trip for each pass. Instead, a small kernel tests
 * it on the device before each pass. Once the condition is false, that kernel sets a word that
 * turns off all the loop's later steps, and tells the host how many passes ran. The host launches a
 * group of passes in each flight, keeps two such flights on the device, and stops when it sees the
 * report.
 *
 * The passes are ordinary steps, so they go to streams, chains or cached graphs like any others. */
#ifndef ENGINE_LOOKAHEAD_H
#define ENGINE_LOOKAHEAD_H

#include "daemon/engine/turn.h"

/* One run of one loop. Its cursor and its flights share it. */
struct lookahead;

/* The passes that one flight carries. */
struct pass_group {
    struct lookahead *lookahead; /* NULL for none. */
    uint64_t first, count;
};

/* Launches more passes of a loop that has run `*passes` without this. `*lookahead` is NULL at
 * first. With OUTCOME_DONE it is NULL again, and `*passes` includes those that ran ahead. Either
 * the loop has then `*ended`, or its next pass cannot be launched ahead, and the caller tests the
 * condition. */
enum outcome lookahead_advance(struct turn *turn, const struct task *loop,
                               struct lookahead **lookahead, uint64_t *passes, bool *ended);
void lookahead_release(struct lookahead *lookahead);

/* For a flight that has ended. False if its passes were all turned off, so that the times of their
 * kernels mean nothing. */
bool lookahead_retire(struct pass_group *group);

#endif
