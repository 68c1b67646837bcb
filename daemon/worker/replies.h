/* Turns the engine's events into replies to clients. */
#ifndef WORKER_REPLIES_H
#define WORKER_REPLIES_H

#include "daemon/worker/requests/connection.h"

/* The owner of a client is its connection, and that of the engine is the connection_list. `need`
 * is left for the worker to set. */
extern const struct engine_events reply_events;

#endif
