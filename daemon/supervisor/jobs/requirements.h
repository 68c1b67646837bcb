/* What a job asks of devices. */
#ifndef SUPERVISOR_JOBS_REQUIREMENTS_H
#define SUPERVISOR_JOBS_REQUIREMENTS_H

#include "daemon/supervisor/jobs/state.h"

/* What it would reserve there. */
uint64_t job_bytes_on(const struct job *job, const struct device *device);
/* The same, with the context that a job file's worker may add. As in the ledger, that never takes
 * it past its user's limit. */
uint64_t job_footprint_on(const struct job *job, const struct device *device);
/* What sets those bytes aside, with the context of a job file that gets a worker of its own. */
struct reservation job_reservation(const struct job *job, struct device *device, uint64_t bytes);
/* Whether it could run there if the device were free. */
bool job_can_use(const struct job *job, const struct device *device);
/* Whether enough devices suit it. */
bool job_is_feasible(const struct job *job, struct error *error);
/* For a process of the job's user that will wait for it: the id of the job that this process
 * belongs to, if it can only start once that has ended. Otherwise 0. */
uint64_t job_blocked_by_waiter(const struct job *job, pid_t waiter);
/* Whether two ready jobs fit alike, and wait for the same reason, as those of a sweep do. */
bool jobs_are_alike(const struct job *a, const struct job *b);
/* Whether it holds a reservation there. */
bool job_runs_on(const struct job *job, const struct device *device);

/* Keeps the least busy of the devices that it is offered, as many as the job needs. */
struct choice {
    const struct job *job;
    struct device **devices;
    size_t count;
};

void choice_offer(struct choice *choice, struct device *device);
bool choice_is_complete(const struct choice *choice);

#endif
