/* What the engine reports, as replies. */
#ifndef WORKER_REPLIES_H
#define WORKER_REPLIES_H

#include "daemon/worker/connection.h"

/* The owner of a client is its connection, and that of the engine is the worker. */
extern const struct engine_events reply_events;

/* `error` is NULL for success. */
void reply_answer(struct connection *connection, Wire__Reply type, const struct error *error);
/* Sends what its kernels have printed, as output_read() gives it. Returns whether they can print.
 */
bool reply_output(struct connection *connection, bool all);

#endif
