/* The user's named buffers.
 *
 * One that is being filled is *unpublished*: others' opens wait until its maker has seen the
 * contents arrive, and if the maker gives up first, the name is free again. */
#ifndef WORKER_NAMED_H
#define WORKER_NAMED_H

#include "daemon/worker/requests.h"

request_handler serve_named_open, serve_withdraw, serve_named_publish, serve_named_abandon,
    serve_named_origin, serve_named_remove, serve_named_list;

/* The connection is closing. */
void named_leave(struct connection *connection);
/* Does what is due for requests that wait for the supervisor or for a load. */
void named_review(struct worker *worker);
/* For a connection with an `opening`: refuses that if it waits for a maker who is stuck for good.
 */
void named_review_wait(struct connection *connection);
/* As the engine's event. */
void named_housed(void *owner, const struct area *memory);
uint32_t named_count(const struct worker *worker);
void named_free(struct worker *worker);

#endif
