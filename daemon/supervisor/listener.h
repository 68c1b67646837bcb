/* Accepts connections and reads their hello. */
#ifndef SUPERVISOR_LISTENER_H
#define SUPERVISOR_LISTENER_H

#include "daemon/supervisor/base/base.h"

struct listener;

/* Takes over a connection whose hello is good. */
typedef void hello_handler(struct listener *listener, struct connection *connection);

struct listener {
    int socket;
    uv_poll_t *poll; /* Its data is the listener. */
    uv_timer_t pause;
    hello_handler *on_hello;
    struct users *users;
    struct wait_list awaiting_hello;
    struct log_budget refusals;
    uint64_t accepted; /* Connections since the start. */
};

/* Borrows `socket` until it is stopped. */
void listener_start(struct listener *listener, uv_loop_t *loop, int socket, struct users *users,
                    hello_handler *on_hello);
/* Goes on with another socket. The old one may then be closed. */
void listener_replace(struct listener *listener, int socket);
void listener_stop(struct listener *listener);

/* For a daemon that cannot start: refuses the clients that wait on the service manager's socket. */
void listener_refuse_all(int socket, const struct error *reason);

#endif
