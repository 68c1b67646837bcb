/* Fits tasks to their kernels, which may load only after the tasks have been queued.
 *
 * A kernel can store into a buffer that was declared `read`. Such an access is *promoted*: it is
 * ordered and kept coherent as a write, but a failure does not spoil its buffer. Until its kernel
 * has loaded, a task is *unbound*, and every `read` whose address it passes is promoted. Binding
 * checks the arguments and takes back the promotions that are not needed. It cannot be the other
 * way round, since later readers would have run by then. */
#ifndef ENGINE_BINDING_H
#define ENGINE_BINDING_H

#include "daemon/engine/task.h"

/* For a launch that has its name, and is new or unbound. `exact` is what arguments_are_exact()
 * says. */
void launch_bind(struct task *task, bool exact);
/* For a new loop, or a new task with a plan: takes the promotions of the tasks within. */
void task_inherit(struct task *task);
/* Binds an unbound task, and the tasks within it, as far as their kernels have loaded. Tasks that
 * it no longer holds up become ready. */
void task_bind(struct task *task);
/* Whether its accesses may still change. */
bool task_may_weaken(const struct task *task);

#endif
