/* A job file is run by a child of the supervisor, its runner: the gputask command, as the job's
 * user.
 *
 * A start can fail through no fault of the job's, as with a full disk or a broken driver, and the
 * next would fail alike. So that this does not use up the queue, a job that has not begun goes back
 * to it, and its user's job files pause. */
#ifndef SUPERVISOR_JOBS_RUNNER_H
#define SUPERVISOR_JOBS_RUNNER_H

#include "daemon/supervisor/jobs/state.h"

bool runner_exists(struct error *error);
/* Ends a job whose runner has gone with the daemon. */
void runner_mark_lost(struct job *job);

/* Starts the runner of each job file whose start is on disk. */
void runners_launch(struct queue *queue);
bool runners_live(const struct queue *queue);
void runners_kill(struct queue *queue);

#endif
