/* Queues a worker's reports: see proto/control.proto. */
#ifndef WORKER_PROCESS_TELL_H
#define WORKER_PROCESS_TELL_H

#include "daemon/worker/worker.h"
#include "proto/channel.h"

/* `worker` is NULL until it has begun. */
void tell_state(struct channel *control, const struct worker *worker, uint64_t accepted);
void tell_holds(struct channel *control, const struct worker *worker, uint64_t survey);
void tell_need(struct channel *control, enum memory_kind kind, uint64_t bytes, uint64_t gathered);
void tell_query(struct channel *control, bool needs_file, bool create);
/* False if there is no descriptor to spare. */
bool tell_kept(struct channel *control, const struct worker_kept *kept);
/* A wire.Answer, which is sent at once as far as there is room. */
void tell_error(struct channel *channel, uint32_t type, const struct error *error);

#endif
