/* Queues a worker's reports: see proto/control.proto. */
#ifndef WORKER_PROCESS_REPORTS_H
#define WORKER_PROCESS_REPORTS_H

#include "daemon/worker/worker.h"
#include "proto/channel.h"

/* `worker` is NULL until it has begun. */
void report_state(struct channel *control, const struct worker *worker, uint64_t accepted);
void report_status(struct channel *control, const struct worker *worker, uint64_t serial);
void report_need(struct channel *control, enum memory_kind kind, uint64_t bytes, uint64_t gathered);
void report_query(struct channel *control, bool needs_file, bool create);
/* False if there is no descriptor to spare. */
bool report_allocation(struct channel *control, const struct named_allocation *allocation);
/* A wire.Answer, which is sent at once as far as there is room. */
void report_error(struct channel *channel, uint32_t type, const struct error *error);

#endif
