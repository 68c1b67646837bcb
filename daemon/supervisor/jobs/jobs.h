/* The job queue: accepts jobs, keeps them on disk, and starts each when its memory is free.
 *
 * A job is either a job file, which a *runner* child runs (runner.c), or a command, which the
 * submitter's own process starts and the queue only watches (inspect.c). */
#ifndef SUPERVISOR_JOBS_JOBS_H
#define SUPERVISOR_JOBS_JOBS_H

#include "daemon/supervisor/workers/workers.h"

struct queue;

/* Never fails. If the store cannot be opened, only the queue's requests are refused. */
struct queue *queue_open(struct worker_pool *pool);
/* Takes over a connection whose hello asks for the queue, and answers it. */
void queue_accept(struct queue *queue, struct connection *connection);
/* Whether the client has come to save or remove its user's named buffers on the device. It is let
 * in even during a drain, because the drain waits for those buffers. */
bool queue_is_rescuer(const struct queue *queue, const struct connection *client,
                      const struct device *device);
/* Does what is due. Call it before the loop sleeps. */
void queue_review(struct queue *queue);
/* Adds its keys to the status and to its `users`, with only the names that the viewer may see. */
void queue_describe(const struct queue *queue, const struct connection *viewer, json_t *status);

/* Whether the queue still needs the daemon. A daemon that is stopping waits only for running job
 * files and the disk, because commands go on without it. */
bool queue_is_busy(const struct queue *queue);
/* Ends the job files that run, as lost. */
void queue_end(struct queue *queue);
/* The queue must not be busy. It is freed when the loop ends. */
void queue_close(struct queue *queue);

#endif
