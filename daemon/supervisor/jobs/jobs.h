/* The queue, as the rest of the supervisor sees it. */
#ifndef SUPERVISOR_JOBS_JOBS_H
#define SUPERVISOR_JOBS_JOBS_H

#include "daemon/supervisor/workers/workers.h"

struct queue;

/* A store that cannot be opened stops no client: the queue's requests get the reason. */
struct queue *queue_open(struct worker_pool *pool);
/* Takes over a connection whose hello asks for the queue, and answers it. */
void queue_accept(struct queue *queue, struct connection *connection);
/* Whether a client has come to save or remove its user's named buffers there, which a drain that
 * waits for them must allow. */
bool queue_is_rescuer(const struct queue *queue, const struct connection *client,
                      const struct device *device);
/* Does what is due. Call it before the loop sleeps. */
void queue_review(struct queue *queue);
/* Adds its keys to the status and to its `users`, with only the names that the viewer may see. */
void queue_describe(const struct queue *queue, const struct connection *viewer, json_t *status);

/* Whether the daemon is still needed. Once it is stopping, that is only for the job files that run
 * and for the disk: commands go on without it. */
bool queue_is_busy(const struct queue *queue);
/* Ends the job files that run, as lost. */
void queue_end(struct queue *queue);
/* It must not be busy. It is freed as the loop ends. */
void queue_close(struct queue *queue);

#endif
