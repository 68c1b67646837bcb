/* What every folder of the engine uses: failures, stamps, and the way back to the worker. */
#ifndef ENGINE_SUPPORT_H
#define ENGINE_SUPPORT_H

#include <stdlib.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/engine/engine.h"

struct services {
    uv_loop_t *loop;
    const struct engine_events *events;
    void *owner;
    size_t clients;
    size_t async_work; /* Loads, unloads and allocations on the thread pool. */
    bool retry;        /* Something has happened that parked tasks may be waiting for. */
};

extern uint64_t last_stamp;

/* A number that is new, and greater than all before it. */
static inline uint64_t next_stamp(void)
{
    return ++last_stamp;
}

/* Why a task failed. Its batch and every buffer that it poisons share the one record. */
struct failure {
    size_t references;
    gputask_status status;
    char text[];
};

struct failure *failure_create(gputask_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));
/* These three take NULL. */
struct failure *failure_retain(struct failure *failure);
void failure_release(struct failure *failure);
void failure_replace(struct failure **slot, struct failure *failure);

struct bytes_text {
    char text[48];
};

/* "300 bytes" or "6291456 bytes (6 MiB)". */
struct bytes_text bytes_describe(uint64_t bytes);

#endif
