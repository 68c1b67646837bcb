/* Leaves a process behind for a queued job, in a session of its own. */
#ifndef RUNNER_DETACH_H
#define RUNNER_DETACH_H

#include "client/job/failure.h"

/* Forks, with only the standard descriptors in the child. That returns true at once, with
 * `*is_child` set, and is to print the job's id or why there is none. The parent returns true after
 * the child's detach_finish(), or fails quietly with the status that the child exits with. */
bool detach_begin(bool *is_child, struct failure *failure);
/* Lets the parent return, and lets go of all that its caller may be waiting on. Output goes to
 * `log` from now on, or with -1 nowhere. */
void detach_finish(int log);

#endif
