/* Runs a segment as a CUDA graph, and caches the graph under a hash of the segment.
 *
 * When the same structure comes again, only the nodes whose arguments differ are updated. A launch
 * takes one position on one stream, so that fence stands for all the nodes. */
#include <utlist.h>

#include "common/hash.h"
#include "daemon/engine/exec/internal.h"

struct graph {
    struct device_graph *handle;
    struct graph *prev, *next;
    size_t references; /* One from the cache, and one for each launch that has not been retired. */
    unsigned stream;   /* Of those launches. */

    uint64_t key;
    uint64_t last_lookup;
    size_t bulk;
    const struct exec_client *client;
    gputask_priority priority;
    struct graph **kept; /* Where its user has it, if anywhere. */
    struct steps steps;  /* The structure, and the ops that it has now. */
    uint32_t *node_of;
    UT_hash_handle hh;
};

enum {
    MAX_GRAPHS = 1024,
    MAX_CACHED_STEPS = 1 << 15, /* The CUDA driver keeps about 10 KiB for each. */
};

void graph_release(struct exec *exec, struct graph *graph)
{
    if (--graph->references > 0)
        return;
    exec->device->ops->graph_destroy(exec->device, graph->handle);
    steps_free(&graph->steps);
    free(graph->node_of);
    free(graph);
}

static void keep(struct graph *graph, struct graph **kept)
{
    if (graph->kept)
        *graph->kept = NULL;
    graph->kept = kept;
    if (kept)
        *kept = graph;
}

/* A step with many uses or arguments counts as several. */
static size_t bulk(const struct steps *steps)
{
    return steps->structure.steps.count + steps->structure.uses.count / 256 +
           steps->values.count / 1024;
}

void graph_forget(struct exec *exec, struct graph *graph)
{
    struct graph_cache *graphs = exec->graphs;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table.
    HASH_DELETE(hh, graphs->by_key, graph);
    DL_DELETE(graphs->by_use, graph);
    graphs->bulk -= graph->bulk;
    keep(graph, NULL);
    graph_release(exec, graph);
}

void graphs_forget(struct exec *exec, bool live_too)
{
    for (struct graph *graph = exec->graphs->by_use, *next; graph; graph = next) {
        next = graph->next;
        if (live_too || graph->client->gone)
            graph_forget(exec, graph);
    }
}

static void launch(struct work *work, struct graph *graph, size_t update_count)
{
    struct exec *exec = work->exec;
    struct graph_cache *graphs = exec->graphs;
    trace_push(TRACE_GRAPH);
    graph->last_lookup = graphs->lookups;
    DL_DELETE(graphs->by_use, graph);
    DL_APPEND(graphs->by_use, graph);
    graph->stream =
        assign_whole(work, &exec->segment.body, graph->references > 1 ? graph->stream : ANY_STREAM);
    graph->references++;
    VECTOR_PUSH(&work->graphs, graph);
    exec->device->ops->graph_launch(exec->streams->all[graph->stream].handle, graph->handle,
                                    graphs->updates.items, (uint32_t)update_count);
    trace_pop();
}

void graph_rerun(struct work *work, struct graph *graph)
{
    work->client->stats.graphs_reused++;
    launch(work, graph, 0);
}

/* Forgets graphs that have gone unused for `age` lookups, until the steps fit. */
static bool make_room(struct exec *exec, const struct steps *steps, uint64_t age)
{
    struct graph_cache *graphs = exec->graphs;
    while (graphs->by_use && (HASH_COUNT(graphs->by_key) >= MAX_GRAPHS ||
                              graphs->bulk + bulk(steps) > MAX_CACHED_STEPS)) {
        if (graphs->lookups - graphs->by_use->last_lookup < age)
            return false;
        graph_forget(exec, graphs->by_use);
    }
    return true;
}

static struct graph *build(struct work *work, uint64_t key)
{
    struct exec_client *client = work->client;
    struct exec *exec = work->exec;
    const struct steps *steps = &exec->segment.body;
    struct graph *graph = must(calloc(1, sizeof *graph));
    graph->references = 1;
    graph->key = key;
    graph->bulk = bulk(steps);
    graph->client = client;
    graph->priority = work->priority;
    graph->node_of = must(calloc(steps->structure.steps.count, sizeof *graph->node_of));
    steps_copy(&graph->steps, steps);

    struct dag dag;
    trace_push(TRACE_BUILD);
    dag_build(&dag, &steps->structure, steps->touches.count, steps->ops.items, graph->node_of);
    graph->handle = must(
        exec->device->ops->graph_create(exec->device, dag.nodes.items, (uint32_t)dag.nodes.count));
    trace_pop();
    client->stats.graphs_built++;
    client->stats.edges += dag.edges.count;
    client->stats.joins += dag.joins;
    dag_free(&dag);

    HASH_ADD(hh, exec->graphs->by_key, key, sizeof key, graph);
    DL_APPEND(exec->graphs->by_use, graph);
    exec->graphs->bulk += graph->bulk;
    launch(work, graph, 0);
    return graph;
}

/* Lists the updates that give the graph these steps' ops. */
static void patch(struct exec *exec, struct graph *graph, const struct steps *steps)
{
    struct graph_cache *graphs = exec->graphs;
    bool all = exec->device->wants_ranges;
    graphs->updates.count = 0;
    for (size_t i = 0; i < steps->ops.count; i++)
        if (all || !op_equal(&graph->steps.ops.items[i], &steps->ops.items[i]))
            VECTOR_PUSH(&graphs->updates,
                        (struct device_update){graph->node_of[i], &steps->ops.items[i]});
    if (graphs->updates.count)
        steps_copy(&graph->steps, steps);
}

static uint64_t key_of(const struct work *work, uint64_t hash)
{
    /* A plan's hash is just its serial, which could cancel out the client's unless that is
     * mixed. */
    uint64_t owner = hash_word(hash_word(0, work->client->serial), (uint64_t)work->priority);
    return hash_word(owner, hash);
}

static struct graph *run_cached(struct work *work, uint64_t key)
{
    struct exec *exec = work->exec;
    const struct steps *steps = &exec->segment.body;
    struct graph *graph;
    exec->graphs->lookups++;
    HASH_FIND(hh, exec->graphs->by_key, &key, sizeof key, graph);
    if (!graph)
        return NULL;
    if (graph->client != work->client || graph->priority != work->priority ||
        !steps_same_structure(&graph->steps, steps)) {
        graph_forget(exec, graph);
        return NULL;
    }
    patch(exec, graph, steps);
    keep(graph, NULL); /* It may no longer be what its user last ran. */
    work->client->stats.graphs_reused++;
    launch(work, graph, exec->graphs->updates.count);
    return graph;
}

void graph_run(struct work *work, uint64_t hash, struct graph **kept)
{
    uint64_t key = key_of(work, hash);
    if (kept && *kept)
        keep(*kept, NULL);
    struct graph *graph = run_cached(work, key);
    if (!graph) {
        make_room(work->exec, &work->exec->segment.body, 0);
        graph = build(work, key);
    }
    keep(graph, kept);
}

bool graph_run_if_familiar(struct work *work, uint64_t hash, unsigned sightings)
{
    struct exec *exec = work->exec;
    struct graph_cache *graphs = exec->graphs;
    uint64_t key = key_of(work, hash);
    if (run_cached(work, key))
        return true;
    struct sighting *sighting = &graphs->sightings[key % COUNT_OF(graphs->sightings)];
    if (sighting->key != key)
        *sighting = (struct sighting){key, 0};
    /* Recently used graphs stay, or a cycle longer than the cache would rebuild them for ever. */
    if (++sighting->count < sightings ||
        !make_room(exec, &exec->segment.body, COUNT_OF(graphs->sightings)))
        return false;
    build(work, key);
    return true;
}
