/* Taking devices out of use, as for a driver upgrade.
 *
 * A drain of all devices and a drain of one by name are kept apart, so that the end of a driver
 * upgrade does not bring back a GPU that was taken out for a fault. */
#ifndef SUPERVISOR_JOBS_DRAIN_H
#define SUPERVISOR_JOBS_DRAIN_H

#include "daemon/supervisor/jobs/state.h"

/* `row` is one of the store's. */
void drain_restore(struct queue *queue, const char *row);
/* Returns the reply, to be freed as an unpacked message, or NULL. */
Queue__Done *drain_apply(struct queue *queue, const Queue__Drain *drain, struct error *error);

#endif
