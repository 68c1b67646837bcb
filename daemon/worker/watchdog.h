/* Decides when to end the worker, which is the only way to stop a kernel: one that has run past the
 * time limit, or that keeps running after it was cancelled or its client has gone. */
#ifndef WORKER_WATCHDOG_H
#define WORKER_WATCHDOG_H

#include "daemon/worker/server.h"

struct watchdog {
    uint64_t kernel_ms, grace_ms; /* As in struct worker_limits. */
    /* What engine_oldest() last said, and since when. */
    uint64_t progress;
    bool abandoned;
    uint64_t stalled_ns, abandoned_ns;
};

enum watchdog_result {
    WATCHDOG_IDLE,
    WATCHDOG_WATCHING, /* It must be called again soon. */
    WATCHDOG_EXPIRED,  /* It has disconnected the clients with `error`. */
};

enum watchdog_result watchdog_check(struct watchdog *watchdog, struct server *server, uint64_t now,
                                    struct error *error);
/* Adds to `error` which tasks were on the device, and disconnects every client with it. The
 * `culprit`, which may be NULL, gets the error's status, and the rest get `others`. */
void watchdog_disconnect(struct server *server, struct error *error, struct connection *culprit,
                         gputask_status others);

#endif
