/* The variables that a command gets from `exec`. */
#ifndef RUNNER_ENVIRONMENT_H
#define RUNNER_ENVIRONMENT_H

#include "proto/queue.pb-c.h"

/* Sets them in this process. `socket` is the value of --socket, or NULL. */
void environment_set(const Queue__Job *job, const char *socket);

#endif
