#include "tests/workers/checker/graph.h"

#include <stdlib.h>

#include "common/util.h"

/* Walks a graph with a row of bits for each node: the nodes that it follows. */
struct walk {
    struct checker *checker;
    const struct device_graph *graph;
    struct ledger ledger;
    size_t words;
    uint64_t *rows;
};

static bool row_has(const void *row, const struct mark *earlier)
{
    return ((const uint64_t *)row)[earlier->lane / 64] >> earlier->lane % 64 & 1;
}

static void inherit(const struct walk *walk, uint64_t *row, uint32_t from)
{
    for (size_t i = 0; i < walk->words; i++)
        row[i] |= walk->rows[from * walk->words + i];
}

static bool verify_node(struct walk *walk, uint32_t index)
{
    const struct checked_node *node = &walk->graph->nodes[index];
    uint64_t *row = &walk->rows[index * walk->words];
    struct toucher toucher = {{.what = op_name(node->kind), .lane = index}, row_has, row};

    row[index / 64] = (uint64_t)1 << index % 64;
    for (size_t i = 0; i < node->predecessors.count; i++)
        inherit(walk, row, node->predecessors.items[i]);
    for (size_t i = 0; i < node->touches.count; i++)
        if (!checker_touch(walk->checker, &walk->ledger, &node->touches.items[i].range, &toucher))
            return false;
    return true;
}

static bool verify(struct checker *checker, const struct device_graph *graph)
{
    struct walk walk = {.checker = checker, .graph = graph, .words = graph->count / 64 + 1};
    bool sound = true;

    walk.rows = must(calloc(graph->count, walk.words * sizeof *walk.rows));
    for (uint32_t i = 0; sound && i < graph->count; i++)
        sound = verify_node(&walk, i);
    ledger_clear(&walk.ledger);
    free(walk.rows);
    return sound;
}

static bool suits_node(struct checker *checker, const struct checked_node *node,
                       const struct device_op *op)
{
    return !node->dependent_launch ||
           (op->kind == DEVICE_KERNEL && op->kernel.function->dependent_launch) ||
           checker_breach(checker,
                          "a node with dependent launch was given an op that does not allow it");
}

bool checker_graph_update(struct checker *checker, struct device_graph *graph,
                          const struct device_update *updates, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = updates[i].node;
        if (index >= graph->count || graph->nodes[index].kind != updates[i].op->kind)
            return checker_breach(checker, "node %u was updated to %s, which it is not", index,
                                  op_name(updates[i].op->kind));
        if (!suits_node(checker, &graph->nodes[index], updates[i].op) ||
            !checker_accept_op(checker, updates[i].op, true, &graph->nodes[index].touches))
            return false;
    }
    if (count || !graph->verified)
        graph->verified = verify(checker, graph);
    return graph->verified;
}

static int compare_times(const void *a, const void *b, void *times)
{
    uint64_t first = ((uint64_t *)times)[*(const uint32_t *)a];
    uint64_t second = ((uint64_t *)times)[*(const uint32_t *)b];

    return (first > second) - (first < second);
}

void checker_graph_begin(struct checker *checker, struct device_graph *graph)
{
    uint64_t *times = must(calloc(graph->count, sizeof *times));
    uint32_t *order = must(calloc(graph->count, sizeof *order));

    /* Each node comes a random while after its predecessors, and the whiles differ widely. */
    for (uint32_t i = 0; i < graph->count; i++) {
        const struct checked_node *node = &graph->nodes[i];
        uint64_t random = checker_random(&checker->order_random);
        for (size_t p = 0; p < node->predecessors.count; p++)
            times[i] = MAX(times[i], times[node->predecessors.items[p]]);
        times[i] += 1 + (random >> (40 + random % 16));
        order[i] = i;
    }
    qsort_r(order, graph->count, sizeof *order, compare_times, times);
    host_graph_reorder(graph->runnable, order);
    free(order);
    free(times);
}

static bool accept_edges(struct checker *checker, struct device_graph *graph,
                         const struct device_node *nodes, uint32_t index)
{
    const struct device_node *node = &nodes[index];

    for (uint32_t i = 0; i < node->predecessor_count; i++) {
        uint32_t from = node->predecessors[i];
        if (from >= index)
            return checker_breach(checker, "a predecessor of node %u is not an earlier node",
                                  index);
        if (!trigger_fires(&checker->settings.drop_edge))
            VECTOR_PUSH(&graph->nodes[index].predecessors, from);
    }
    return true;
}

static bool accept_node(struct checker *checker, struct device_graph *graph,
                        const struct device_node *nodes, uint32_t index)
{
    const struct device_op *op = nodes[index].op;
    struct checked_node *node = &graph->nodes[index];

    node->kind = op->kind;
    node->dependent_launch = nodes[index].dependent_launch;
    graph->kernels += op->kind == DEVICE_KERNEL;
    return suits_node(checker, node, op) && checker_accept_op(checker, op, true, &node->touches) &&
           accept_edges(checker, graph, nodes, index);
}

struct device_graph *checker_graph_create(struct device *device, const struct device_node *nodes,
                                          uint32_t count)
{
    struct checker *checker = checker_enter(device);
    struct device_graph *graph = NULL;

    if (!checker_call_fails(checker, "graph_create", GPUTASK_NO_MEMORY, NULL)) {
        bool sound = count > 0 || checker_breach(checker, "a graph has no nodes");
        graph = must(calloc(1, sizeof *graph + count * sizeof(struct checked_node)));
        graph->count = count;
        for (uint32_t i = 0; sound && i < count; i++)
            sound = accept_node(checker, graph, nodes, i);
        graph->runnable = host_graph_create(nodes, sound ? count : 0);
        checker->objects++;
    }
    checker_leave(checker);
    return graph;
}

void checker_graph_free(struct device_graph *graph)
{
    for (uint32_t i = 0; i < graph->count; i++) {
        free(graph->nodes[i].touches.items);
        free(graph->nodes[i].predecessors.items);
    }
    host_graph_destroy(graph->runnable);
    free(graph);
}

void checker_graph_destroy(struct device *device, struct device_graph *graph)
{
    struct checker *checker = checker_enter(device);

    if (!checker_has_seen(checker, &graph->last_launch))
        checker_breach(checker, "a graph was destroyed before its launches were seen to be done");
    if (checker->base.fault.happened)
        VECTOR_PUSH(&checker->abandoned, graph);
    else
        checker_graph_free(graph);
    checker->objects--;
    checker_leave(checker);
}
