/* Gives a worker its limits, and the memory that the ledger has room for. */
#ifndef SUPERVISOR_WORKERS_GRANTS_H
#define SUPERVISOR_WORKERS_GRANTS_H

#include "daemon/supervisor/workers/worker.h"

void grants_send_limits(struct worker *worker);
/* Straight into its account. */
void grants_add(struct worker *worker, enum memory_kind kind, uint64_t bytes);
/* The first grants, before its first client. */
void grants_open(struct worker *worker);
void grants_request(struct worker *worker, struct memory_request request);
/* Answers what it has asked for, unless a better answer is near. */
void grants_review(struct worker *worker);
void grants_send_trim(struct worker *worker);

#endif
