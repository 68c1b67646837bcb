/* Serves the sockets of a worker's clients: reads their requests, hands those to the decoder, and
 * sends the replies.
 *
 * A client may send only as many bytes as it has *credit* for, which bounds the worker's memory. It
 * gets more as its tasks are launched. A client that was active just now may write to a *mailbox*
 * in shared memory instead of its socket, which saves both sides a system call. Replies go the same
 * way to a client that is spinning. */
#ifndef WORKER_SERVER_H
#define WORKER_SERVER_H

#include "daemon/worker/requests/connection.h"
#include "daemon/worker/requests/decoder.h"

/* Set the fields up to `cores`, and zero the rest. */
struct server {
    uv_loop_t *loop;
    struct decoder *decoder;
    const char *device_name;
    unsigned cores;
    struct connection_list connections;
    struct connection *watched[32]; /* Those whose mailboxes it polls. */
    size_t watched_count;
    bool had_activity; /* Set whenever something happens. The worker's loop clears it. */
};

/* Takes over the socket. */
void server_open(struct server *server, int socket, const Wire__Hello *hello);
/* Drops the client's work. `reason` is what it is told, or NULL if it has gone. */
void server_close(struct connection *connection, const struct error *reason);
void server_close_all(struct server *server, const struct error *reason);
/* Grants credit and sends replies. */
void server_flush(struct server *server);
/* Gives back the connections' empty buffers. */
void server_trim(struct server *server);
void server_poll_mailboxes(struct server *server);
/* Tells the clients to use their sockets again, and serves what they have left in mailboxes. */
void server_leave_mailboxes(struct server *server);

/* replies.c: turns the engine's events into replies to clients. */

/* The owner of a client is its connection, and that of the engine is the connection_list. `need`
 * is left for the worker to set. */
extern const struct engine_events reply_events;

#endif
