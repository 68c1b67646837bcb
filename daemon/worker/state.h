/* The worker's parts, for its own files. */
#ifndef WORKER_STATE_H
#define WORKER_STATE_H

#include "daemon/compile/map.h"
#include "daemon/engine/engine.h"
#include "daemon/worker/connection.h"
#include "daemon/worker/saved/file.h"
#include "daemon/worker/watchdog.h"
#include "daemon/worker/worker.h"
#include "proto/arena.h"

struct newcomer {
    int socket;
    Wire__Hello hello;
};

struct worker {
    uv_loop_t *loop;
    struct device *device;
    struct worker_settings settings;
    struct worker_events events;
    unsigned cores;
    struct engine *engine;
    struct programs *programs;
    bool kernel_resolved, woken; /* Since the last kernels_tend(). */

    struct connection *connections;
    uint32_t connection_count;
    VECTOR(struct newcomer) newcomers; /* Not yet welcomed. */
    struct connection *due; /* Those that have something to send, or are waiting for credit. */
    struct connection *watched[32]; /* Through their mailboxes. */
    size_t watched_count;
    struct named *named;
    struct saved_file saved;
    size_t loads;     /* Of named buffers from that file. */
    bool wants_query; /* A request on named buffers waits for the supervisor. */
    bool is_querying, queries_to_create;

    uv_prepare_t service; /* Before each look at the sockets. */
    uv_idle_t spin;       /* While active, that look does not wait. */
    uv_timer_t tick;
    uv_async_t wake;
    unsigned open_handles;
    bool stirred;        /* Something has happened since the last service. */
    uint64_t stirred_ns; /* When it last had. */
    bool trimmed;
    struct watchdog watchdog;
    struct worker_usage reported;

    /* For the request in hand. */
    struct arena arena;
    struct use uses[WIRE_MAX_ACCESSES + 1];
    VECTOR(struct variable) variables;
    VECTOR(struct binding) bindings;
    struct map_launch map_launch;
};

#endif
