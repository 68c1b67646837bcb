#include "daemon/device/cuda/graph.h"

#include "common/must.h"
#include "daemon/device/cuda/launch.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct device_op op;
    uint32_t predecessor_count;
    const uint32_t *predecessors;
    bool dependent_launch;
    uint32_t successor_count;
    uint32_t last_successor; /* 0 for none: the first node follows nothing. */
};

struct device_graph {
    struct gpu *gpu;
    uint32_t count;
    struct node *nodes; /* Until it is built. Their predecessors and values follow them. */
    CUgraph source;     /* Updates name its nodes, so it has to stay. */
    CUgraphExec executable;
    CUgraphNode handles[];
};

struct device_graph *cuda_graph_create(struct device *device, const struct device_node *nodes,
                                       uint32_t count)
{
    assert(count > 0);
    size_t edge_count = 0, values_size = 0;
    for (uint32_t i = 0; i < count; i++) {
        edge_count += nodes[i].predecessor_count;
        values_size += op_values_size(nodes[i].op);
    }
    struct device_graph *graph = malloc(sizeof *graph + count * sizeof(CUgraphNode));
    struct node *copies =
        malloc(count * sizeof *copies + edge_count * sizeof(uint32_t) + values_size);
    if (!graph || !copies) {
        free(graph);
        free(copies);
        return NULL;
    }
    *graph = (struct device_graph){.gpu = gpu_of(device), .count = count, .nodes = copies};

    uint32_t *edges = (uint32_t *)(copies + count);
    unsigned char *values = (unsigned char *)(edges + edge_count);
    for (uint32_t i = 0; i < count; i++) {
        copies[i] = (struct node){.predecessor_count = nodes[i].predecessor_count,
                                  .predecessors = edges,
                                  .dependent_launch = nodes[i].dependent_launch};
        for (uint32_t j = 0; j < nodes[i].predecessor_count; j++) {
            *edges++ = nodes[i].predecessors[j];
            copies[nodes[i].predecessors[j]].successor_count++;
        }
        op_copy(&copies[i].op, values, nodes[i].op);
        values += op_values_size(nodes[i].op);
    }
    return graph;
}

/* `after` has room for a handle of each node. */
static bool add_node(struct device_graph *graph, uint32_t index, CUgraphNode *after)
{
    const struct node *node = &graph->nodes[index];
    CUgraphNode *added = &graph->handles[index];
    size_t count = 0;
    for (uint32_t i = 0; i < node->predecessor_count; i++) {
        struct node *before = &graph->nodes[node->predecessors[i]];
        /* The driver refuses an edge that is given twice. */
        if (before->last_successor != index)
            after[count++] = graph->handles[node->predecessors[i]];
        before->last_successor = index;
    }
    /* With dependent launch a kernel itself waits for its predecessor's writes, and so may start as
     * that ends. Where several would start early after one kernel, that is slower than not doing
     * so. */
    bool dependent_launch = node->dependent_launch && node->predecessor_count == 1 &&
                            graph->nodes[node->predecessors[0]].successor_count == 1;
    const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                  .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    size_t plain = dependent_launch ? 0 : count;

    struct launch launch;
    launch_of_op(&launch, graph->gpu->kernels, &node->op);
    CUresult result = driver.cuGraphAddKernelNode(added, graph->source, plain ? after : NULL, plain,
                                                  &launch.params);
    if (dependent_launch && !result)
        result = driver.cuGraphAddDependencies(graph->source, after, added, &edge, 1);
    return gpu_check(graph->gpu, result);
}

static bool build(struct device_graph *graph)
{
    CUgraphNode *after = must(calloc(graph->count, sizeof(CUgraphNode)));
    bool ok = gpu_check(graph->gpu, driver.cuGraphCreate(&graph->source, 0));
    for (uint32_t i = 0; ok && i < graph->count; i++)
        ok = add_node(graph, i, after);
    ok = ok && gpu_check(graph->gpu,
                         driver.cuGraphInstantiateWithFlags(&graph->executable, graph->source, 0));
    free(after);
    free(graph->nodes);
    graph->nodes = NULL;
    return ok;
}

void graph_update(struct device_graph *graph, uint32_t node, const struct device_op *op)
{
    if (graph->nodes && !build(graph))
        return;
    struct launch launch;
    launch_of_op(&launch, graph->gpu->kernels, op);
    gpu_check(graph->gpu, driver.cuGraphExecKernelNodeSetParams(
                              graph->executable, graph->handles[node], &launch.params));
}

void graph_launch(struct device_graph *graph, CUstream stream)
{
    if (!graph->nodes || build(graph))
        gpu_check(graph->gpu, driver.cuGraphLaunch(graph->executable, stream));
}

void graph_free(struct device_graph *graph)
{
    if (graph->executable)
        driver.cuGraphExecDestroy(graph->executable);
    if (graph->source)
        driver.cuGraphDestroy(graph->source);
    free(graph->nodes);
    free(graph);
}
