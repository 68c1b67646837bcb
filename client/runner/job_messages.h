/* Messages and exit statuses for queued jobs. */
#ifndef RUNNER_JOB_MESSAGES_H
#define RUNNER_JOB_MESSAGES_H

#include "client/runner/runner.h"
#include "proto/queue.pb-c.h"

/* Valid UTF-8 of at most `most` bytes, to free(). */
char *job_clip_text(const char *text, size_t most);
bool job_print_id(const struct run_options *options, uint64_t id, struct failure *failure);
/* Says so if the job was given the host only for want of a GPU. */
void job_warn_if_on_host(const char *socket, const Queue__Job *job);
/* For a job that has ended: whether it has completed, and else the failure that `run` would have.
 */
bool job_succeeded(const Queue__Job *job, struct failure *failure);
/* The job must have ended. */
int job_exit_status(const Queue__Job *job);

#endif
