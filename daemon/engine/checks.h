/* Fails the maps that meet a bad subscript while they run, and all that depends on them.
 *
 * To wait for each such map before launching its successors would cost a round trip for each. So
 * they are launched as usual, and a failure is traced afterwards:
 *
 * - A task with checks has a *report* in host memory. A thread that meets a bad subscript fills
 * that in, and raises the alarm.
 * - While any report is in use, each flight keeps the records of its tasks.
 * - The engine looks at the alarm whenever the device has advanced, before it acts on that. No task
 *   that depends on a failed one can be seen to end before the alarm, so all of them are still on
 *   record. The engine goes through the records in the order of launching, fails those tasks, and
 *   spoils what they write, as if it had known all along. */
#ifndef ENGINE_CHECKS_H
#define ENGINE_CHECKS_H

#include "daemon/engine/turn.h"

enum { CHECK_REPORTS = 4096 };

struct checks {
    struct block *reports; /* NULL while none is in use. The first holds only the alarm. */
    size_t used;
    uint64_t taken[CHECK_REPORTS / 64];
};

/* A task that has steps in a flight. */
struct launched {
    struct task *task;
    size_t first_reply, end_reply; /* Its own among the flight's. */
};

/* Gives the turn's task a report, unless it has one. */
enum outcome checks_reserve(struct turn *turn);
void checks_release(struct task *task);
/* Fills in a launch's parameter for its checks. `task` is the turn's, or recorded within that. */
void checks_pass(const struct turn *turn, const struct task *task, unsigned char *values);
/* Where the device finds the task's report, or 0. */
device_address checks_address(const struct task *task);

/* Keeps the record of the turn's task until its flight ends. */
void checks_keep(struct turn *turn, size_t first_reply);
void checks_retire(struct flight *flight);
/* Due while reports are in use, whenever the device is seen to have advanced. */
void checks_review(struct engine *engine);

#endif
