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

enum { LONGEST_BURST = SHORTEST_CHAIN - 1, BURSTS = 16 };

struct burst {
    struct burst_key {
        uintptr_t nodes[LONGEST_BURST]; /* A function, or else a kind of op, for each; then 0. */
    } key;
    struct device_graph *graph; /* NULL until it has been seen often enough. */
    unsigned sightings;
    fence used; /* Of its last step, when it was last seen. */
};

struct stream {
    struct device_stream *handle;
    fence tail; /* Of its last step. */
    fence signalled, reached;
    struct exec_client *user; /* The last, while it is busy. */
    struct waiter *waiters;   /* By fence. */
    /* Chain graphs, by length, without and with programmatic dependent launch. */
    struct device_graph *chains[2 * CHAIN_LENGTHS];
    fence seen[MAX_STREAMS]; /* Its next step is known to follow each stream up to here. */
    struct burst bursts[BURSTS];
};

struct streams {
    uint64_t busy;                                 /* A bit for each. */
    VECTOR(struct device_event *) spare_events[2]; /* Untimed, and timed. */
    struct stream all[MAX_STREAMS];
};

#define FOR_EACH_STREAM(index, mask)                                                               \
    for (uint64_t rest_ = (mask), index;                                                           \
         rest_ && ((index) = (uint64_t)__builtin_ctzll(rest_), true); rest_ &= rest_ - 1)

static inline uint64_t stream_bit(uint64_t index)
{
    return UINT64_C(1) << index;
}

/* Creates all streams at the start, since creating one can wait for running kernels. */
void streams_init(struct exec *exec);
void streams_free(struct exec *exec);
/* A bit for each stream of that priority, or for those that may run library calls. */
uint64_t streams_of(gputask_priority priority, bool for_calls);
/* Picks a stream for a step that does not continue the work at the end of any stream. */
unsigned stream_choose(const struct work *work, uint64_t among);
/* Gives it to the work's client, and returns the fence of the step that is to be added to it. */
fence stream_extend(struct work *work, unsigned index);
/* Has the device signal after the step at this fence, so that `reached` gets there. */
void stream_signal(struct exec *exec, fence at);
void stream_watch(struct streams *streams, struct waiter *waiter);
/* It goes back to the pool when the work is retired. */
struct device_event *event_borrow(struct work *work, bool timed);
void events_return(struct work *work);

/* ---- stream_assign.c ---- */

enum { ANY_STREAM = MAX_STREAMS };

/* A step, or a whole graph, with its place on a stream. */
struct stream_op {
    fence at;
    uint32_t first_wait, wait_count;
    struct device_event *event; /* To be recorded after it. */
    fence seen[MAX_STREAMS];
};

struct assigner {
    uint64_t first_position;
    VECTOR(struct stream_op) ops;
    VECTOR(struct device_event *) waits;
    /* For the streams in `entered`, where they stood before the segment, and the event that is
     * recorded there if anything waits for it. */
    uint64_t entered;
    struct entry {
        fence tail;
        struct device_event *event;
    } entries[MAX_STREAMS];
    fence light; /* Of the last small copy or fill that had nothing to wait for. */
};

/* Plans an op on some stream for each step, and chooses how copies are made. */
void assign_steps(struct work *work, struct steps *steps);
/* Issues the waits of such an op, and returns its stream. Ops are begun in order. */
struct device_stream *stream_op_begin(struct exec *exec, const struct stream_op *op);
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
/* Copies the structure, the ops and their values. */
void steps_copy(struct steps *to, const struct steps *from);
/* Points the kernels at their values, once no more are added. */
void steps_seal_values(struct steps *steps);
void steps_free(struct steps *steps);

/* ---- graph.c. The first two are for the body of the segment. ---- */

struct graph_cache {
    struct graph *by_key;
    struct graph *by_use; /* Least recently used first. */
    size_t bulk;
    uint64_t lookups;
    struct sighting {
        uint64_t key;
        unsigned count;
    } sightings[4096];
    VECTOR(struct device_update) updates;
};

/* Launches the client's graph for `hash`. A cached one is patched if it has the body's structure,
 * and otherwise replaced. `kept` is NULL, or as for segment_flush_whole(). */
void graph_run(struct work *work, uint64_t hash, struct graph **kept);
/* Does nothing, and returns false, unless the graph is cached or has been asked for this often. */
bool graph_run_if_familiar(struct work *work, uint64_t hash, unsigned sightings);
void graph_rerun(struct work *work, struct graph *graph);
/* Called when a work that launched the graph is retired. */
void graph_release(struct exec *exec, struct graph *graph);
/* Forgets the graphs of the clients that are gone, or with `live_too` of all clients. */
void graphs_forget(struct exec *exec, bool live_too);

/* ---- sequence.c ---- */

/* How many ops from `first` on can be run by a kernel's sequence; 0 if too few. */
size_t sequence_length(const struct device_op *first, const struct device_op *end);
/* Whether all the steps can, and lose no overlap by it. */
bool is_one_sequence(const struct steps *steps);
/* Launches the sequence once, and returns how many of those ops it took. */
size_t sequence_run(struct device *device, struct device_stream *stream,
                    const struct device_op *ops, size_t count);

/* ---- chain.c ---- */

void chain_run(struct work *work);
/* The driver keeps about 10 KiB for each node, and a chain that has once been refilled with another
 * function stays a fifth slower. So they are not kept for ever. */
typedef VECTOR(struct device_graph *) chain_list;
void chains_take(struct exec *exec, chain_list *list);
/* Frees the list too. No work may still use them. */
void chains_destroy(struct exec *exec, chain_list *list);

/* ---- burst.c ---- */

/* How many of the steps that have been planned can be launched together, from `first` on. */
size_t burst_length(const struct exec *exec, const struct steps *steps, size_t first);
/* Launches them, once the first has begun. `last` is the fence of the last. */
void burst_run(struct exec *exec, const struct device_op *ops, size_t count, fence last);
/* Their graphs end as chains do. */
void bursts_take(struct stream *stream, chain_list *list);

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

/* ---- executors.c ---- */

void run_on_streams(struct work *work, struct steps *steps, bool sample);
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

#if HAVE_NVTX
void trace_init(void);
/* A range for a work. It may overlap others. `label` may be NULL. */
uint64_t trace_begin(const char *label);
void trace_end(uint64_t range);
/* A range for what the engine's own thread is doing. */
void trace_push(enum trace_name name);
void trace_pop(void);
#else
#define trace_init() ((void)0)
#define trace_begin(label) ((void)(label), 0)
#define trace_end(range) ((void)0)
#define trace_push(name) ((void)0)
#define trace_pop() ((void)0)
#endif

#endif
