/* Migrates a job's input of archive version 1, which release 0.1 wrote. */
#ifndef RUNNER_SPOOL_V1_H
#define RUNNER_SPOOL_V1_H

#include <stdbool.h>

#include "proto/queue.pb-c.h"

/* Gives the index the `submission` that its command line stands for. False if 0.1's `submit` cannot
 * have stored that command line. */
bool spool_v1_migrate(Queue__Archive *index);

#endif
