/* One worker process, from its start to its exit.
 *
 * Clients wait here until it has opened its device, so that each can be told why if it cannot.
 * The supervisor never waits for a worker, which its user may stop or kill at any moment. */
#ifndef SUPERVISOR_WORKERS_WORKER_H
#define SUPERVISOR_WORKERS_WORKER_H

#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/base/connection.h"

enum worker_phase { WORKER_STARTING, WORKER_SERVING, WORKER_ENDING };

struct worker {
    struct supervisor *supervisor;
    struct worker *earlier, *later; /* Among all. */
    struct tenant *tenant;
    struct worker *prev, *next; /* Among the tenant's. */
    bool isolated;
    struct reservation *reservation; /* Of the job that an isolated worker serves, or NULL. */
    bool serves_only_commands;       /* All its clients are programs under `gputask exec`. */
    enum worker_phase phase;
    bool has_begun;  /* It has been sent BEGIN, and so answers for the vault unless isolated. */
    bool has_opened; /* Its device. */
    bool has_served;
    bool has_handed_over;
    bool drops_registry; /* The vault goes with it. */
    struct wait_list waiting;
    uint64_t descriptors_sent; /* Descriptors: first `restored` of the vault's, then others. */
    uint64_t restored;

    Control__State *state; /* The latest. */
    Control__StatusReply
        *status;           /* In answer to the latest survey that it has answered, or NULL. */
    uint64_t status_asked; /* The serial of the latest that it was sent. */
    uint64_t status_asked_at_ms;
    Control__Query *query; /* Not yet answered, or NULL. */
    uint64_t queried_at_ms;
    uint64_t saved_mib; /* While it saves its buffers: how far it had come at the last look. */

    struct account *account;
    uint64_t context; /* The bytes that it is charged for being there. */
    uint64_t granted[MEMORY_KINDS];
    struct memory_request needed[MEMORY_KINDS]; /* What it waits for, if its bytes are not 0. */
    bool was_reclaimed, is_trimming;
    uint32_t activity; /* These three are as last sampled. */
    uint64_t progress, progress_at_ns;

    struct child *child;
    struct channel control;
    uv_poll_t poll;
    int polled;             /* The events, or -1 once it has nothing more to say. */
    uv_timer_t idle;        /* Ends it in good order. */
    uv_timer_t deadline;    /* Kills it. */
    uv_timer_t memory_wait; /* Runs while a need may wait for memory to return. */
    int handles;            /* Of those four, the ones not yet closed. */
};

/* Charges its context whether that fits or not. NULL on failure. */
struct worker *worker_start(struct supervisor *supervisor, struct tenant *tenant, bool isolated,
                            struct error *error);
/* Does what is due, and sends the orders that have been put. */
void worker_review(struct worker *worker);
void worker_order(struct worker *worker, uint32_t type, const ProtobufCMessage *message);
/* Makes it dismiss its clients and exit, or kills it if it will not. */
void worker_end(struct worker *worker);
/* The daemon is stopping, and the worker's clients have been sent away. It gets a moment to become
 * idle and save its named buffers. Otherwise it is killed, and a successor saves them. */
void worker_limit_stop(struct worker *worker);
/* It is on its way out unasked, so its named buffers need a new worker. */
void worker_mark_lost(struct worker *worker);
/* It has exited, or said that it has failed: the vault is its successor's. */
void worker_hand_over(struct worker *worker);
void worker_kill(struct worker *worker, const char *reason);
void worker_log(const struct worker *worker, const char *text);

/* Once true, only a hand-over can make it false again, so ending such a worker loses nothing. */
bool worker_is_idle(const struct worker *worker);
/* With those on their way to it. */
uint64_t worker_clients(const struct worker *worker);

static inline uint64_t worker_status_serial(const struct worker *worker)
{
    return worker->status ? worker->status->serial : 0;
}

#endif
