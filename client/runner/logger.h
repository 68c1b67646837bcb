/* Copies a detached command's output from a pipe into its log.
 *
 * The command does not get the log itself, because opening /dev/stderr anew would truncate it. The
 * copying has a process of its own, so that the command goes on if its monitor is stopped or
 * killed. The daemon counts that process among the job's, so the log is complete once the job has
 * ended. */
#ifndef RUNNER_LOGGER_H
#define RUNNER_LOGGER_H

#include <stdbool.h>

/* Starts a child that copies the pipe to standard output until no writer is left. False, with
 * errno set, if it cannot. */
bool logger_start(const int pipe_ends[2]);

#endif
