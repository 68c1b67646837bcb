/* A job file that follows a command may read what that command writes, and the daemon sees no
 * user's folders. So its keeper, a process of its submitter, hands in its input once the jobs that
 * it follows have completed. */
#ifndef SUPERVISOR_JOBS_LATE_INPUT_H
#define SUPERVISOR_JOBS_LATE_INPUT_H

#include "daemon/supervisor/jobs/state.h"

/* Whether it waits for nothing but its input. */
bool late_input_is_due(const struct job *job);
/* Takes one of the keeper's requests. Returns the file to fill, or -1. What cannot be granted fails
 * the job. */
int late_input_take(struct job *job, const Queue__Supply *request);

#endif
