/* Runs a whole plan as one graph, whatever its size in segments. */
#ifndef ENGINE_WHOLE_H
#define ENGINE_WHOLE_H

#include "daemon/engine/turn.h"

/* Whether the loop is a plan that can run so. If not, the cursor goes through it task by task, with
 * the same result. */
bool whole_suits(struct turn *turn, const struct task *loop);
/* For the turn's run of such a plan. */
enum outcome whole_run_plan(struct turn *turn);

#endif
