/* What is done to many workers at once. */
#ifndef SUPERVISOR_WORKERS_WORKERS_H
#define SUPERVISOR_WORKERS_WORKERS_H

#include "daemon/supervisor/workers/worker.h"

/* Has each worker do what is due. */
void workers_review(struct supervisor *supervisor);
/* Asks each worker what it holds now, and returns the serial that the answers will have reached. */
uint64_t workers_query_status(struct supervisor *supervisor);
/* Whether the device has a worker or named buffers, of anyone but `except`, which may be NULL. */
bool workers_use_device(const struct device *device, const struct user *except);
/* Ends the workers, telling their clients why, and drops the named buffers. NULL for the user or
 * the device means all. */
void workers_end(struct supervisor *supervisor, const struct user *user,
                 const struct device *device, const struct error *reason);
/* The daemon is stopping, and its grace is over. Ends the clients' work, telling them why. Named
 * buffers are saved before the last worker exits. */
void workers_stop(struct supervisor *supervisor, const struct error *reason);
/* Closes the connections that a process has to this user's workers, or with NULL to anyone's. False
 * if it has none. */
bool workers_end_client(struct supervisor *supervisor, const struct user *user, pid_t pid,
                        const struct error *reason);

#endif
