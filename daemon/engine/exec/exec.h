/* Puts work on one device, through streams or graphs. It knows steps, and not tasks.
 *
 * The caller opens a `work`, adds steps to the device's *segment*, and launches the work. Whenever
 * the segment is flushed, its client's *executor* gives the steps to the device, each after the
 * earlier work that its buffers' histories name. exec_poll() tells which works have finished. */
#ifndef ENGINE_EXEC_H
#define ENGINE_EXEC_H

#include "daemon/engine/deps/deps.h"

/* Segments are cut after a fixed number of steps, so that repeated work gives equal segments. */
enum { SEGMENT_STEPS = 512 };

/* ---- Timings. They steer only how work is launched, and never change a result. ---- */

enum duration {
    DURATION_BRIEF, /* Launching it on a stream would cost about as much as running it. */
    DURATION_LONG,
    DURATION_SLOW, /* So long that few should be launched ahead. */
    DURATION_UNKNOWN,
};

static inline uint64_t geometry_blocks(const gputask_geometry *geometry)
{
    return (uint64_t)geometry->grid[0] * geometry->grid[1] * geometry->grid[2];
}

static inline enum duration timing_guess(const struct timing *timing, uint64_t blocks)
{
    if (blocks <= timing->brief_blocks)
        return DURATION_BRIEF;
    if (!timing->long_blocks || blocks < timing->long_blocks)
        return DURATION_UNKNOWN;
    return timing->slow ? DURATION_SLOW : DURATION_LONG;
}

/* Of a copy or a fill on the device. */
static inline enum duration bytes_duration(uint64_t size)
{
    return size <= 256 << 10 ? DURATION_BRIEF : DURATION_LONG;
}

/* ---- The device, its clients and their work ---- */

/* A buffer that a list of steps uses, with the merged mode of all those uses. */
struct touch {
    struct dep_node *node;
    device_address address;
    uint64_t size;
    uint8_t mode;
};

struct steps {
    struct structure structure; /* Its uses number the touches. */
    VECTOR(struct touch) touches;
    VECTOR(struct device_op) ops;
    VECTOR(struct timing *) timings;
    VECTOR(unsigned char) values; /* Of the kernels, in order. */
    VECTOR(struct device_range) ranges;
    VECTOR(char *) names; /* For a traced client. */
};

/* The steps that are about to be given to an executor. */
struct segment {
    /* The zero fills and reloads that the body needs. They are kept apart and run first, so that
     * the body has the same structure, and finds the same graph, whether it needs them or not. */
    struct steps prologue;
    struct steps body;
    uint64_t stamp;
    bool graphable;
    enum duration longest;
};

struct exec {
    struct device *device;
    struct segment segment;
    size_t busy_clients; /* Those that have work on the device. */
    bool watched;        /* See engine_watch(). */
    fence last_fence;    /* Of the step or graph that was launched last. */
    uint64_t advances;   /* How often a stream has been seen to reach a later fence. */
    uint64_t event_count;
    struct streams *streams;
    struct assigner *assigner;
    struct graph_cache *graphs;
    struct unload *unloads; /* Those that wait for work to end, oldest first. */
};

struct work;

struct executor {
    void (*run)(struct work *work); /* For a segment whose steps may all be in a graph. */
    bool uses_graphs;
    bool samples;           /* It learns how long kernels take. */
    uint32_t first_segment; /* Steps. A batch's segments double from this on. */
    uint32_t window;        /* The weight that a client may have on the device at each priority. */
};

/* By gputask_executor. */
extern const struct executor executors[];

struct exec_client {
    const struct executor *executor;
    uint64_t serial;
    size_t works;     /* On the device. */
    uint64_t streams; /* A bit for each busy one that it used last. */
    unsigned slow_strikes, chain_backoff;
    bool traced, gone;
    struct device_event *epoch; /* A trace's times count from it. */
    struct client_stats stats;
};

/* A work that waits for a stream to reach a fence. */
struct waiter {
    struct waiter *prev, *next;
    struct work *work;
    fence until;
};

/* Segments of one client that are launched and retired together. A work ends with a signal on every
 * stream that it used, so its end also covers steps that nothing later depends on. */
struct work {
    struct exec *exec;
    struct exec_client *client;
    gputask_priority priority;
    uint64_t serial;
    uint64_t steps;
    uint64_t weight;  /* Its steps, with slow ones and transfers counted several times. */
    uint64_t silent;  /* How many of its kernels give no sign of progress when they end. */
    uint64_t streams; /* A bit for each that it used. */
    uint64_t awaited; /* A bit for each of `waiters` that is in use. */
    uint64_t range;   /* For NVTX. */
    bool may_be_slow; /* It has a step that is slow, or not yet timed. */
    bool untimed;     /* Its steps were turned off, so its samples mean nothing. */
    struct work *next_finished;

    VECTOR(struct dep_node *) pins; /* The caller lets go of these when it retires the work. */
    VECTOR(struct device_event *) events[2];
    VECTOR(struct graph *) graphs;
    VECTOR(struct sample) samples;
    VECTOR(struct span) spans;
    struct waiter waiters[MAX_STREAMS];
};

void exec_init(struct exec *exec, struct device *device);
void exec_free(struct exec *exec);
/* Reads how far the streams have come. Returns whether any has advanced, and lists the works that
 * have now finished. */
bool exec_poll(struct exec *exec, struct work **finished);
bool exec_has_reached(const struct exec *exec, fence point);
/* With no work on the device. Chain graphs take long to make again, so they may be kept. */
void exec_trim(struct exec *exec, bool keep_chains);
/* For a client that is `gone`, and has no work left. */
void exec_forget(struct exec *exec, struct exec_client *client);

/* Whether samples are taken of the client's kernels that could go into graphs. */
static inline bool work_is_sampled(const struct work *work)
{
    return work->client->executor->samples || work->exec->watched;
}

/* `work` is all zeros, or has been retired. `label` may be NULL. */
void work_open(struct work *work, struct exec *exec, struct exec_client *client,
               gputask_priority priority, const char *label);
/* These make it also wait for earlier work: up to a fence, or all that such a use must follow. */
void work_await(struct work *work, fence until);
void work_await_node(struct work *work, const struct dep_node *node, unsigned mode);
/* Returns false if it has nothing to wait for. exec_poll() then never lists it. */
bool work_launch(struct work *work);
/* Changes when the work advances. */
uint64_t work_progress(const struct work *work);
/* Reports its spans to `owner`, unless that is NULL. */
void work_retire(struct work *work, const struct engine_events *events, void *owner);
void work_free(struct work *work);

/* ---- Building the segment ---- */

/* Adds a step. First flushes the segment if its steps differ from this one in being `graphable`. */
struct device_op *segment_step(struct work *work, enum device_op_kind kind, bool graphable,
                               enum duration duration, struct timing *timing);
/* Adds a kernel, and returns the place of its values. */
unsigned char *segment_kernel(struct work *work, const struct device_function *function,
                              const gputask_geometry *geometry, const void *values, uint32_t size,
                              enum duration duration, struct timing *timing);
/* Adds a copy within the device, or between it and the host. */
void segment_copy(struct work *work, device_address to, device_address from, uint64_t size,
                  bool with_host);

/* A task with nothing to do still needs a step, since others may be ordered only through it. */
static inline void segment_nothing(struct work *work)
{
    segment_step(work, DEVICE_JOIN, true, DURATION_BRIEF, NULL);
}

static inline bool kernel_is_graphable(const struct device_function *function,
                                       const gputask_geometry *geometry)
{
    return !geometry->flags && !function->cluster[0] && !function->printer;
}

/* Notes that the last step uses touch number `index`. */
static inline void steps_use(struct steps *steps, size_t index, unsigned mode)
{
    struct structure *structure = &steps->structure;
    VECTOR_PUSH(&structure->uses, (uint32_t)index * USE_MODES + mode);
    structure->steps.items[structure->steps.count - 1].use_count++;
}

/* Has the prologue copy a buffer from the host, or zero it if `from` is 0. A fill covers `padded`
 * bytes. With `joins` it may be merged with the fill of the buffer just below it in memory. */
void segment_restore(struct segment *segment, struct touch touch, device_address from,
                     uint64_t padded, bool joins);
/* Names the last step, for a traced client. */
void segment_name(struct segment *segment, const char *name);
/* Gives the steps to the device, and begins the next segment. */
void segment_flush(struct work *work);

/* ---- Graphs that their user keeps ---- */

/* Flushes the segment as the client's graph with this `key`. `*kept` points to that graph until it
 * is patched for another use or leaves the cache, and is then set to NULL. If the segment has
 * touches but no steps, `*kept` is launched again unchanged. */
void segment_flush_whole(struct work *work, uint64_t key, struct graph **kept);
/* Takes it out of the cache. */
void graph_forget(struct exec *exec, struct graph *graph);

/* ---- Unloading ---- */

/* Gives up every graph that can refer to those kernels. unloads_review() does the rest. */
void exec_unload(struct exec *exec, struct services *services, struct unloading *unloading);
/* Starts the unloads that were asked for before the oldest work, whose serial is given. */
void unloads_review(struct exec *exec, uint64_t oldest);

#endif
