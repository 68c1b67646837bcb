/* What one turn has launched, until the device has finished it.
 *
 * A flight ends by signalling every stream that it used. So it also covers dangling work, which
 * nothing later depends on, and its batch completes only after that. */
#ifndef ENGINE_FLIGHT_H
#define ENGINE_FLIGHT_H

#include "daemon/engine/checks.h"
#include "daemon/engine/client.h"
#include "daemon/engine/lookahead.h"
#include "daemon/engine/manifest.h"
#include "daemon/engine/span.h"
#include "daemon/engine/streams.h"

/* Timed events around one launch of a function, or around a chain of `count` steps. */
struct sample {
    struct device_event *start, *end;
    struct timing *timing; /* NULL for a chain. */
    uint64_t count;        /* For a function: of blocks. */
};

/* What the client is told at the flight's end, and the host memory that is needed until then. */
struct reply {
    enum { REPLY_NONE, REPLY_TRANSFERRED, REPLY_SNAPSHOT } kind;
    uint64_t id;
    struct block *block;
    uint64_t size;
    bool failed; /* The data turned out to be spoiled. */
};

struct flight {
    struct flight *prev, *next;
    struct client *client;
    struct batch *batch; /* NULL if the batch need not wait for it. */
    struct task *awaiter;
    struct pass_group passes;
    gputask_priority priority;
    uint64_t serial;
    uint64_t weight; /* Its steps, with slow ones and transfers counted several times. */
    uint64_t steps, most_steps, paced_ns; /* pace.c */
    uint64_t silent;                      /* Its kernels that no signal of their own follows. */
    uint64_t streams;                     /* A bit for each that it used. */
    uint64_t awaited;                     /* A bit for each of `waiters` that is in use. */
    uint64_t range;                       /* trace.c */
    bool closed;                          /* It takes no more tasks. */
    bool abandoned;
    struct manifest manifest;

    VECTOR(struct buffer *) pins;
    VECTOR(struct device_event *) events[2];
    VECTOR(struct graph *) graphs;
    VECTOR(struct sample) samples;
    VECTOR(struct reply) replies;
    VECTOR(struct span) spans;
    VECTOR(struct launched) launched;
    struct waiter waiters[MAX_STREAMS];
};

static inline bool flight_is_full(const struct flight *flight)
{
    return flight->closed || flight->weight >= SEGMENT_TASKS || flight->steps >= flight->most_steps;
}

/* Whether its client has little enough on the device, at its priority, for one more flight. */
bool flight_has_room(const struct task *task);
struct flight *flight_open(const struct task *task);
/* Makes it wait for other flights' work too. */
void flight_await(struct flight *flight, mark until);
/* The same for all that a use of the buffer in that mode would follow. */
void flight_await_buffer(struct flight *flight, const struct buffer *buffer, unsigned mode);
void flight_launch(struct flight *flight);
void flight_retire(struct flight *flight);
void flights_free(struct engine *engine);

#endif
