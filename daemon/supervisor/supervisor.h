/* The event loop, and all that it holds. */
#ifndef SUPERVISOR_SUPERVISOR_H
#define SUPERVISOR_SUPERVISOR_H

#include "daemon/supervisor/accounting/fair_share.h"
#include "daemon/supervisor/accounting/nvml_monitor.h"
#include "daemon/supervisor/base/endpoint.h"
#include "daemon/supervisor/listener.h"
#include "daemon/supervisor/placement.h"
#include "daemon/supervisor/reload.h"
#include "daemon/supervisor/socket_watch.h"
#include "daemon/supervisor/status.h"

enum { SUPERVISOR_SIGNALS = 4 };

struct supervisor {
    /* Ready before supervise(). */
    char *config_path; /* Or NULL. */
    bool is_private;   /* Exit when nothing is held. */
    struct config config;
    struct program worker_program;
    struct devices devices;
    struct endpoint endpoint;

    uv_loop_t loop; /* Its data is the supervisor. */
    struct users users;
    struct listener listener;
    struct socket_watch socket_watch;
    struct wait_list awaiting_lookup; /* Of their user, in a user database that is slow. */
    struct placement placement;
    struct reload reload;
    struct status status;
    struct nvml_monitor nvml;
    struct sampler sampler;
    struct queue *queue;
    char *buffers_folder;
    struct worker *workers; /* All, linked by `later`. */
    uint64_t status_serial; /* The latest serial. */
    bool stopping;
    bool exits_when_idle; /* Stop as soon as no work would be lost. */

    uv_signal_t signals[SUPERVISOR_SIGNALS];
    uv_prepare_t review;
    uv_timer_t grace, watchdog;
    uv_timer_t retry;      /* Runs while something is awaited that will not wake the loop. */
    uv_timer_t linger;     /* Runs for idle-exit after each connection to a private daemon. */
    uint64_t lingered_for; /* The listener's count of connections when it began. */
};

/* For a timer whose end the review before the loop's next sleep will notice. */
static inline void wake_loop(uv_timer_t *timer)
{
    (void)timer;
}

/* Blocks the signals that supervise() obeys, so that none is fatal or lost before it runs. */
void supervisor_block_signals(void);
/* Serves the listening endpoint, releases it, and returns once every worker has exited. */
void supervise(struct supervisor *supervisor);

#endif
