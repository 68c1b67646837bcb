/* What the files of this folder share. */
#ifndef ENGINE_EXEC_INTERNAL_H
#define ENGINE_EXEC_INTERNAL_H

#include "daemon/engine/exec/exec.h"

/* ---- streams.c ---- */

enum {
    SHORTEST_CHAIN = 8,
    CHAIN_LENGTHS = 5,
    LONGEST_CHAIN = SHORTEST_CHAIN << (CHAIN_LENGTHS - 1)
};

struct stream {
    struct device_stream *handle;
    fence tail; /* Of its last step. */
    fence signalled, reached;
    struct exec_client *user; /* The last, while it is busy. */
    struct waiter *waiters;   /* By fence. */
    /* By length, without and with dependent launch. */
    struct device_graph *chains[2 * CHAIN_LENGTHS];
    fence seen[MAX_STREAMS]; /* Its next step follows each stream's up to here. */
};

struct streams {
    uint64_t busy; /* A bit for each. */
    uint64_t position;
    uint64_t advances; /* How often one has been seen to reach a later fence. */
    VECTOR(struct device_event *) spare_events[2]; /* Untimed, and timed. */
    uint64_t event_count;
    struct stream all[MAX_STREAMS];
};

#define FOR_EACH_STREAM(index, mask)                                                               \
    for (uint64_t rest_ = (mask), index;                                                           \
         rest_ && ((index) = (uint64_t)__builtin_ctzll(rest_), true); rest_ &= rest_ - 1)

static inline uint64_t stream_bit(uint64_t index)
{
    return UINT64_C(1) << index;
}

/* Makes them all, since making one can wait for running kernels. */
void streams_init(struct exec *exec);
void streams_free(struct exec *exec);
/* A bit for each stream of that priority, or for those that may run library calls. */
uint64_t streams_of(gputask_priority priority, bool for_calls);
/* One of those, for a step that follows nothing at the end of one. */
unsigned stream_choose(const struct work *work, uint64_t among);
/* Gives it to the work's client, and returns the fence of the step that is to be added to it. */
fence stream_extend(struct work *work, unsigned index);
/* Sees to it that `reached` will come to `at`. */
void stream_signal(struct exec *exec, fence at);
void stream_watch(struct streams *streams, struct waiter *waiter);
void streams_forget(struct exec *exec, const struct exec_client *client);
/* It goes back to the pool when the work is retired. */
struct device_event *event_borrow(struct work *work, bool timed);
void events_return(struct work *work);

/* ---- stream_assign.c ---- */

enum { ANY_STREAM = MAX_STREAMS };

struct assigner *assigner_create(void);
void assigner_free(struct assigner *assigner);
/* Plans an op on some stream for each step. */
void assign_steps(struct work *work, const struct steps *steps);
/* Around the work of each such op, in order. They issue its waits, and its event. */
struct device_stream *stream_op_begin(struct exec *exec, size_t index);
void stream_op_end(struct exec *exec, size_t index);
fence stream_op_fence(const struct exec *exec, size_t index);
/* Makes one op of all the steps, on stream `index` unless that is ANY_STREAM, and begins it.
 * Returns the stream's index. */
unsigned assign_whole(struct work *work, const struct steps *steps, unsigned index);

/* ---- steps.c ---- */

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Hashes only find candidates, which are then compared. */
uint64_t steps_hash_structure(const struct steps *steps);
/* Of the ops and the buffers' addresses. */
uint64_t steps_hash_contents(const struct steps *steps);
bool steps_same_structure(const struct steps *a, const struct steps *b);
/* For two ops of one kind that a graph can have. */
bool op_equal(const struct device_op *a, const struct device_op *b);
void steps_copy_structure(struct steps *to, const struct steps *from);
void steps_copy_ops(struct steps *to, const struct steps *from);
/* Points the kernels at their values, once no more are added. */
void steps_seal_values(struct steps *steps);
void steps_free(struct steps *steps);

/* ---- graph.c. The first two are for the body of the segment. ---- */

/* A client has one graph for each `hash`, which is patched if it has the body's structure, and
 * otherwise replaced. `kept` is NULL, or as for segment_flush_whole(). */
void graph_run(struct work *work, uint64_t hash, struct graph **kept);
/* Does nothing, and returns false, unless the graph is cached or has been asked for this often. */
bool graph_run_if_familiar(struct work *work, uint64_t hash, unsigned sightings);
void graph_rerun(struct work *work, struct graph *graph);
/* At the end of a work that launched it. */
void graph_release(struct exec *exec, struct graph *graph);
/* Forgets the graphs of that client; or if it is NULL, of all that are gone, or of all. */
void graphs_forget(struct exec *exec, const struct exec_client *client, bool live_too);
struct graph_cache *graph_cache_create(void);
void graph_cache_free(struct graph_cache *cache);

/* ---- chain.c ---- */

void chain_run(struct work *work);
/* The driver keeps about 10 KiB for each node, and a chain that has once been refilled with another
 * function stays a fifth slower. So they are not kept for ever. */
typedef VECTOR(struct device_graph *) chain_list;
void chains_take(struct exec *exec, chain_list *list);
/* Frees the list too. No work may still use them. */
void chains_destroy(struct exec *exec, chain_list *list);

/* ---- timing.c ---- */

/* Timed events around one launch of a function, or around a chain of `count` steps. */
struct sample {
    struct device_event *start, *end;
    struct timing *timing; /* NULL for a chain. */
    uint64_t count;        /* For a function: of blocks. */
};

/* Records the start. The caller records the end, before it starts another. */
struct sample *sample_start(struct work *work, struct device_stream *stream, struct timing *timing,
                            uint64_t count);
/* Once the work has ended. */
void sample_learn(struct work *work, const struct sample *sample);
void timing_forget(struct exec *exec, const struct device_function *function);
void timings_free(struct exec *exec);

/* ---- executors.c ---- */

void run_on_streams(struct work *work, const struct steps *steps, bool sample);
/* For the body of the segment. */
void execute(struct work *work);

/* ---- span.c ---- */

struct span {
    char *name;
    uint32_t stream;
    struct device_event *start, *end;
};

/* Runs step `index`, whose op has begun, between two timed events. */
void span_run(struct work *work, const struct steps *steps, size_t index,
              struct device_stream *stream);
void spans_report(struct work *work, const struct engine_events *events, void *owner);

/* ---- nvtx.c: ranges in the domain "gputask". Without a profiler they do nothing. ---- */

enum trace_name { TRACE_WORK, TRACE_STREAMS, TRACE_GRAPH, TRACE_BUILD, TRACE_CHAIN, TRACE_NAMES };

struct trace *trace_create(void);
void trace_destroy(struct trace *trace);
/* A work, which overlaps others and is carried by the device's threads. `label` may be NULL. */
uint64_t trace_begin(struct trace *trace, const char *label);
void trace_end(struct trace *trace, uint64_t range);
/* What the engine's own thread is doing. */
void trace_push(struct trace *trace, enum trace_name name);
void trace_pop(struct trace *trace);

#endif
