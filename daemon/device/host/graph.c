#include "daemon/device/host/graph.h"

#include <stdlib.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/device/host/op.h"

struct node {
    struct device_op op;
    VECTOR(unsigned char) extra;
};

struct host_graph {
    uint32_t count;
    uint32_t done; /* Nodes of the current launch. */
    uint32_t *order;
    struct node nodes[];
};

struct host_graph *host_graph_create(const struct device_node *nodes, uint32_t count)
{
    struct host_graph *graph = must(calloc(1, sizeof *graph + count * sizeof(struct node)));

    graph->count = count;
    graph->order = must(calloc(count + 1, sizeof *graph->order));
    for (uint32_t i = 0; i < count; i++) {
        host_graph_update(graph, i, nodes[i].op);
        graph->order[i] = i;
    }
    return graph;
}

void host_graph_destroy(struct host_graph *graph)
{
    for (uint32_t i = 0; i < graph->count; i++)
        free(graph->nodes[i].extra.items);
    free(graph->order);
    free(graph);
}

void host_graph_update(struct host_graph *graph, uint32_t node, const struct device_op *op)
{
    struct node *updated = &graph->nodes[node];

    VECTOR_RESERVE(&updated->extra, host_op_extra(op));
    host_op_copy(&updated->op, updated->extra.items, op);
}

void host_graph_reorder(struct host_graph *graph, const uint32_t *order)
{
    memcpy(graph->order, order, graph->count * sizeof *order);
}

const struct device_op *host_graph_next(struct host_graph *graph)
{
    if (graph->done < graph->count)
        return &graph->nodes[graph->order[graph->done++]].op;
    graph->done = 0;
    return NULL;
}
