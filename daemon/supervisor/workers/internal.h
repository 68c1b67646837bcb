/* What the files of workers/ offer each other. Each file calls only those that are listed before
 * it. launch.c comes after all of these, and workers.c last. */
#ifndef SUPERVISOR_WORKERS_INTERNAL_H
#define SUPERVISOR_WORKERS_INTERNAL_H

#include "daemon/supervisor/workers/workers.h"

/* named_registry.c */

/* How many descriptors the user's registries may keep open, or with NULL all users'. */
size_t registry_file_limit(const struct user *user);
/* Returns the descriptor of the shared list, which is made on first use, or -1. */
int registry_open(struct named_registry *registry);
/* Takes over `fd` for the allocation's slot, or with -1 empties the slot. Returns false if the
 * worker's report is invalid. */
bool registry_set(struct worker_group *group, const Control__NamedAllocation *allocation, int fd);
uint64_t registry_bytes(const struct named_registry *registry);
bool registry_is_empty(const struct named_registry *registry);
void registry_clear(struct worker_group *group);

/* spare.c */

void spare_init(struct worker_pool *pool);
/* A process that waits for its first order and suits the group, with its control socket; or NULL.
 */
struct child *spare_take(const struct worker_group *group, int *socket);
void spare_close(struct worker_pool *pool);

/* worker.c */

void worker_log(const struct worker *worker, const char *text);
/* Queues an order. The next review sends it. */
void worker_order(struct worker *worker, uint32_t type, const ProtobufCMessage *message);
/* Whether it has read enough of the descriptors that it was sent to be sent another. */
bool worker_may_take_descriptor(const struct worker *worker);
/* Kills it after this time, unless the deadline is stopped or set again before. */
void worker_set_deadline(struct worker *worker, uint64_t ms);
/* Tells it to disconnect its clients and exit, and kills it if it does not. */
void worker_end(struct worker *worker);
/* For a daemon that is stopping: gives the worker a moment to become idle and save its named
 * buffers. After that it is killed, and a successor saves them. */
void worker_limit_stop(struct worker *worker);
/* Ends a worker that is exiting without being asked to, and replaces it if it has named buffers. */
void worker_mark_lost(struct worker *worker);
void worker_refuse_waiting(struct worker *worker, const char *cause);
void worker_kill(struct worker *worker, const char *reason);

/* group.c */

bool group_has_saved_buffers(const struct worker_group *group);
/* How many named buffers it may have in memory, given that each takes a descriptor. */
uint32_t group_max_buffers(const struct worker_group *group);

/* saved.c */

/* Chooses `buffers_folder`, and notes which users have buffers saved there. */
void saved_scan(struct worker_pool *pool);
/* Answers the worker's Query, unless another daemon still has the file locked. */
void saved_answer(struct worker *worker);
/* Orders an idle worker to save its named buffers, and ends it. */
void saved_save_and_end(struct worker *worker);
/* Closes the file once the group has no buffers in memory. Deletes it if it lists none either. */
void saved_close(struct worker_group *group);
/* Deletes the file and the buffers in it. */
void saved_drop(struct worker_group *group);

/* grants.c */

void grants_send_limits(struct worker *worker);
/* Adds to the spare bytes in its account, without a message. */
void grants_add(struct worker *worker, enum memory_kind kind, uint64_t bytes);
/* Makes the first grants, before its first client arrives. */
void grants_open(struct worker *worker);
void grants_request(struct worker *worker, struct memory_request request);
/* Answers its requests, except one for which a short wait may bring a better answer. */
void grants_review(struct worker *worker);
/* Tells it to free pooled memory, if some of its grant was taken back. */
void grants_send_trim(struct worker *worker);

/* hand_over.c */

/* Sends a starting worker the registry, as far as it can yet, and then BEGIN. */
void worker_begin(struct worker *worker);
/* Passes the registry on from a worker that has exited, or has reported that it has failed. */
void worker_hand_over(struct worker *worker);

/* reports.c */

/* Reads once, and returns whether there may be more. An invalid report kills the worker. */
bool reports_read(struct worker *worker);

#endif
