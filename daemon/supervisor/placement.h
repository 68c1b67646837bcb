/* Chooses a device and a worker for each new client, if its user's limits allow it. */
#ifndef SUPERVISOR_PLACEMENT_H
#define SUPERVISOR_PLACEMENT_H

#include "daemon/supervisor/jobs/jobs.h"

struct placement {
    struct server *server;
    struct worker_pool *pool;
    struct queue *queue;
    struct wait_list *awaiting_lookup; /* For clients whose user is being looked up. */
    /* Clients that would be refused now, but may not be in a moment. */
    struct wait_list at_limit;        /* A report that another client has left may be on its way. */
    struct wait_list awaiting_memory; /* For an NVML reading, or for a worker to exit. */
};

void placement_init(struct placement *placement, struct worker_pool *pool, struct queue *queue,
                    struct wait_list *awaiting_lookup);
/* Takes over the connection: passes it to a worker, refuses it, or lets it wait. */
void placement_admit(struct placement *placement, struct connection *connection);
/* Tries again for the clients that wait. */
void placement_review(struct placement *placement);

#endif
