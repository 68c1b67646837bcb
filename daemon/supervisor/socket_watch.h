/* Puts the daemon's socket and lock back if someone deletes them, as a cleaner of /tmp may. */
#ifndef SUPERVISOR_SOCKET_WATCH_H
#define SUPERVISOR_SOCKET_WATCH_H

#include "daemon/supervisor/listener.h"

struct socket_watch {
    struct endpoint *endpoint;
    struct listener *listener;
    bool is_private;
    int folder; /* The socket's, or -1. */
    uv_signal_t deletion;
    uv_timer_t check;
    bool has_logged_error;
    bool is_displaced; /* Another daemon has the path now, so nobody can reach this one. */
};

void socket_watch_start(struct socket_watch *watch, struct server *server,
                        struct listener *listener, bool is_private);
void socket_watch_stop(struct socket_watch *watch);

#endif
