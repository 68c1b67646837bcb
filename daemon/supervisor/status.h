/* Answers status requests. It asks the workers first, and uses the last report of one that is
 * slow. */
#ifndef SUPERVISOR_STATUS_H
#define SUPERVISOR_STATUS_H

#include "daemon/supervisor/jobs/jobs.h"

struct status {
    struct worker_pool *pool;
    struct queue *queue;
    struct wait_list requests;
};

void status_init(struct status *status, struct worker_pool *pool, struct queue *queue);
void status_request(struct status *status, struct connection *connection);
/* Answers the oldest request, if it has nothing left to wait for. */
void status_review(struct status *status);

#endif
