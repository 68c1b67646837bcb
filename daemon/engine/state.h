/* The engine's parts, for its own files. */
#ifndef ENGINE_STATE_H
#define ENGINE_STATE_H

#include "common/util.h"
#include "daemon/engine/allowance.h"
#include "daemon/engine/checks.h"
#include "daemon/engine/client.h"
#include "daemon/engine/flight.h"
#include "daemon/engine/graph.h"
#include "daemon/engine/home.h"
#include "daemon/engine/host.h"
#include "daemon/engine/kernel.h"
#include "daemon/engine/memory.h"
#include "daemon/engine/route.h"
#include "daemon/engine/segment.h"
#include "daemon/engine/streams.h"

struct engine {
    uv_loop_t *loop;
    struct device *device;
    const struct engine_events *events;
    void *owner;
    uint64_t stamps; /* The source of all numbers that only have to be new and to rise. */
    size_t errands;  /* Loads and other work in the background. */

    struct client *clients;
    struct client *turns;
    VECTOR(struct task *) parked;
    bool retry; /* Something has happened that parked tasks may be waiting for. */
    bool contended, held, wanting, watched;
    struct task_store tasks;

    struct flight *flights; /* Launched, oldest first. */
    size_t flying_clients;
    struct flight *spare_flights;
    size_t spare_flight_count;

    struct segment segment;
    struct router router;
    struct streams streams;
    struct graphs graphs;
    struct allowance allowances[MEMORY_KINDS];
    struct memory memory;
    struct checks checks;
    struct home *settling;
    struct host host;
    struct timing *timings;
    struct unload *unloads; /* Those that wait for flights, oldest first. */
    struct kernel *routines;
    struct trace *trace;
};

#endif
