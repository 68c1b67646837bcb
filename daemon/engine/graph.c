#include "daemon/engine/graph.h"

#include <utlist.h>

#include "daemon/engine/dag.h"
#include "daemon/engine/likeness.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"
#include "daemon/engine/trace.h"

enum {
    MAX_GRAPHS = 1024,
    MAX_CACHED_STEPS = 1 << 15, /* The CUDA driver keeps about 10 KiB for each. */
};

static void destroy(struct engine *engine, struct graph *graph)
{
    engine->device->ops->graph_destroy(engine->device, graph->handle);
    steps_free(&graph->steps);
    free(graph->node_of);
    free(graph);
}

void graph_release(struct engine *engine, struct graph *graph)
{
    if (--graph->flights == 0 && !graph->cached)
        destroy(engine, graph);
}

/* A step with many uses or arguments counts as several. */
static size_t bulk(const struct steps *steps)
{
    return steps->list.count + steps->uses.count / 256 + steps->values.count / 1024;
}

void graph_forget(struct engine *engine, struct graph *graph)
{
    struct graphs *graphs = &engine->graphs;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table.
    HASH_DELETE(hh, graphs->by_key, graph);
    DL_DELETE(graphs->by_use, graph);
    graphs->bulk -= graph->bulk;
    if (graph->plan)
        graph->plan->graph = NULL;
    graph->cached = false;
    if (graph->flights == 0)
        destroy(engine, graph);
}

void graphs_forget(struct engine *engine, const struct client *client)
{
    for (struct graph *graph = engine->graphs.by_use, *next; graph; graph = next) {
        next = graph->next;
        if (graph->client == client)
            graph_forget(engine, graph);
    }
}

void graphs_free(struct engine *engine)
{
    free(engine->graphs.updates.items);
}

static void launch(struct flight *flight, struct graph *graph, size_t update_count)
{
    struct engine *engine = flight->client->engine;
    struct graphs *graphs = &engine->graphs;
    trace_push(engine->trace, TRACE_GRAPH);
    graph->last_lookup = graphs->lookups;
    DL_DELETE(graphs->by_use, graph);
    DL_APPEND(graphs->by_use, graph);
    graph->stream =
        route_whole(flight, &engine->segment.body, graph->flights ? graph->stream : ANY_STREAM);
    graph->flights++;
    VECTOR_PUSH(&flight->graphs, graph);
    engine->device->ops->graph_launch(engine->streams.all[graph->stream].handle, graph->handle,
                                      graphs->updates.items, (uint32_t)update_count);
    trace_pop(engine->trace);
}

void graph_rerun(struct flight *flight, struct graph *graph)
{
    flight->client->stats.graphs_reused++;
    launch(flight, graph, 0);
}

/* Forgets graphs that have gone unused for `age` lookups, until the steps fit. */
static bool make_room(struct engine *engine, const struct steps *steps, uint64_t age)
{
    struct graphs *graphs = &engine->graphs;
    while (graphs->by_use && (HASH_COUNT(graphs->by_key) >= MAX_GRAPHS ||
                              graphs->bulk + bulk(steps) > MAX_CACHED_STEPS)) {
        if (graphs->lookups - graphs->by_use->last_lookup < age)
            return false;
        graph_forget(engine, graphs->by_use);
    }
    return true;
}

static struct graph *build(struct flight *flight, uint64_t key)
{
    struct client *client = flight->client;
    struct engine *engine = client->engine;
    const struct steps *steps = &engine->segment.body;
    struct graph *graph = must(calloc(1, sizeof *graph));
    graph->cached = true;
    graph->key = key;
    graph->bulk = bulk(steps);
    graph->client = client;
    graph->priority = flight->priority;
    graph->node_of = must(calloc(steps->list.count, sizeof *graph->node_of));
    steps_copy_structure(&graph->steps, steps);
    steps_copy_ops(&graph->steps, steps);

    struct dag dag;
    trace_push(engine->trace, TRACE_BUILD);
    dag_build(&dag, steps, graph->node_of);
    graph->handle = must(engine->device->ops->graph_create(engine->device, dag.nodes.items,
                                                           (uint32_t)dag.nodes.count));
    trace_pop(engine->trace);
    client->stats.graphs_built++;
    client->stats.edges += dag.edges.count;
    client->stats.joins += dag.joins;
    dag_free(&dag);

    HASH_ADD(hh, engine->graphs.by_key, key, sizeof key, graph);
    DL_APPEND(engine->graphs.by_use, graph);
    engine->graphs.bulk += graph->bulk;
    launch(flight, graph, 0);
    return graph;
}

/* Lists the updates that give the graph these steps' ops. */
static void patch(struct engine *engine, struct graph *graph, const struct steps *steps)
{
    struct graphs *graphs = &engine->graphs;
    bool all = engine->device->wants_ranges;
    graphs->updates.count = 0;
    for (size_t i = 0; i < steps->ops.count; i++)
        if (all || !op_equal(&graph->steps.ops.items[i], &steps->ops.items[i]))
            VECTOR_PUSH(&graphs->updates,
                        (struct device_update){graph->node_of[i], &steps->ops.items[i]});
    if (graphs->updates.count)
        steps_copy_ops(&graph->steps, steps);
}

static uint64_t key_of(const struct flight *flight, uint64_t hash)
{
    /* A plan gives its serial, which an unmixed serial of its client could cancel. */
    uint64_t owner = hash_word(hash_word(0, flight->client->serial), (uint64_t)flight->priority);
    return hash_word(owner, hash);
}

static struct graph *run_cached(struct flight *flight, uint64_t key)
{
    struct engine *engine = flight->client->engine;
    const struct steps *steps = &engine->segment.body;
    struct graph *graph;
    engine->graphs.lookups++;
    HASH_FIND(hh, engine->graphs.by_key, &key, sizeof key, graph);
    if (!graph)
        return NULL;
    if (graph->client != flight->client || graph->priority != flight->priority ||
        !steps_same_structure(&graph->steps, steps)) {
        graph_forget(engine, graph);
        return NULL;
    }
    patch(engine, graph, steps);
    /* It may no longer be what the plan last ran. */
    if (graph->plan)
        graph->plan->graph = NULL;
    graph->plan = NULL;
    flight->client->stats.graphs_reused++;
    launch(flight, graph, engine->graphs.updates.count);
    return graph;
}

struct graph *graph_run(struct flight *flight, uint64_t hash)
{
    struct engine *engine = flight->client->engine;
    uint64_t key = key_of(flight, hash);
    struct graph *graph = run_cached(flight, key);
    if (graph)
        return graph;
    make_room(engine, &engine->segment.body, 0);
    return build(flight, key);
}

bool graph_run_if_familiar(struct flight *flight, uint64_t hash, unsigned sightings)
{
    struct engine *engine = flight->client->engine;
    struct graphs *graphs = &engine->graphs;
    uint64_t key = key_of(flight, hash);
    if (run_cached(flight, key))
        return true;
    struct sighting *sighting = &graphs->sightings[key % COUNT_OF(graphs->sightings)];
    if (sighting->key != key)
        *sighting = (struct sighting){key, 0};
    /* A cycle that is longer than the cache must not keep rebuilding all of it. */
    if (++sighting->count < sightings ||
        !make_room(engine, &engine->segment.body, COUNT_OF(graphs->sightings)))
        return false;
    build(flight, key);
    return true;
}
