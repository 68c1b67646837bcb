/* The top of the supervisor, which owns the event loop and every layer. */
#ifndef SUPERVISOR_SUPERVISOR_H
#define SUPERVISOR_SUPERVISOR_H

#include "daemon/supervisor/listener.h"
#include "daemon/supervisor/placement.h"
#include "daemon/supervisor/reload.h"
#include "daemon/supervisor/socket_watch.h"
#include "daemon/supervisor/status.h"

enum { SUPERVISOR_SIGNALS = 4 };

struct supervisor {
    /* The caller of supervise() sets these two, and `server` up to its endpoint. */
    char *config_path; /* Or NULL. */
    bool is_private;   /* The library has started this daemon, which exits when it has no work. */
    struct server server; /* Its loop's data is the supervisor. */

    struct nvml_monitor nvml;
    struct worker_pool pool;
    struct queue *queue;

    struct listener listener;
    struct socket_watch socket_watch;
    struct wait_list awaiting_lookup; /* Clients whose user the user database is slow to find. */
    struct placement placement;
    struct reload reload;
    struct status status;
    bool exits_when_idle; /* Stop as soon as no work would be lost. */

    uv_signal_t signals[SUPERVISOR_SIGNALS];
    uv_prepare_t review;
    uv_timer_t grace, watchdog;
    uv_timer_t retry;      /* Polls for background lookups, which do not wake the loop. */
    uv_timer_t linger;     /* Runs for idle-exit after each connection to a private daemon. */
    uint64_t lingered_for; /* The listener's count of connections when it began. */
};

/* Blocks the signals that supervise() obeys, so that none is fatal or lost before it runs. */
void supervisor_block_signals(void);
/* Serves the listening endpoint, releases it, and returns once every worker has exited. */
void supervise(struct supervisor *supervisor);

#endif
