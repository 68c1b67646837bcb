/* Opens the store, and takes up what the last daemon left in it. */
#ifndef SUPERVISOR_JOBS_RECOVERY_H
#define SUPERVISOR_JOBS_RECOVERY_H

#include "daemon/supervisor/jobs/state.h"

/* Does nothing if the store is open, or if there is none and `make` is false: a daemon whose queue
 * is never used leaves no files. A failure is also kept in `queue->failure`. */
bool recovery_open(struct queue *queue, bool make, struct error *error);

#endif
