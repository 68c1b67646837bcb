/* The kinds of task, and the calls of engine.h that add them.
 *
 * A kind is a row of `task_kinds`, the functions in that row, and a payload in its tasks' records.
 * Adding a task only appends it to the open batch, or to the loop or plan being recorded. */
#ifndef ENGINE_TASK_H
#define ENGINE_TASK_H

#include "daemon/engine/sched/sched.h"

/* For a client that is gone. */
void session_free(struct client *client);

#endif
