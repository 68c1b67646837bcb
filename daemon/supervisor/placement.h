/* Which device and which worker a client gets, if its user's limits allow it. */
#ifndef SUPERVISOR_PLACEMENT_H
#define SUPERVISOR_PLACEMENT_H

#include "daemon/supervisor/base/connection.h"
#include "daemon/supervisor/base/devices.h"

struct supervisor;

/* Clients whom a moment may bring a better answer. */
struct placement {
    struct wait_list at_limit; /* The news that another has left may be on its way. */
    struct wait_list
        awaiting_memory; /* For a reading, or the memory of a worker that is exiting. */
};

void placement_init(struct placement *placement);
void placement_admit(struct supervisor *supervisor, struct connection *connection);
void placement_review(struct supervisor *supervisor);
/* A reservation of the running job that the user's process belongs to, or NULL. */
struct reservation *placement_job_of(const struct supervisor *supervisor, const struct user *user,
                                     pid_t pid);
/* Where the user has named buffers, or else clients that others could share with. Or NULL. */
struct device *placement_home(const struct supervisor *supervisor, const struct user *user);

#endif
