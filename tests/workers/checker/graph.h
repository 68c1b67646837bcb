/* The graphs of the checking device. */
#ifndef CHECKER_GRAPH_H
#define CHECKER_GRAPH_H

#include "daemon/device/host/graph.h"
#include "tests/workers/checker/rules.h"

struct checked_node {
    bool dependent_launch;
    enum device_op_kind kind;
    touches touches;
    VECTOR(uint32_t) predecessors;
};

/* `nodes` has the ops of the last launch that was enqueued, `runnable` of the last that began. */
struct device_graph {
    struct host_graph *runnable;
    struct mark last_launch;
    bool verified;
    uint32_t kernels;
    uint32_t count;
    struct checked_node nodes[];
};

/* Fails the device if the updates break a rule, or the nodes then conflict with each other. */
bool checker_graph_update(struct checker *checker, struct device_graph *graph,
                          const struct device_update *updates, uint32_t count);
/* For when a launch is about to run: picks the order of its nodes. */
void checker_graph_begin(struct checker *checker, struct device_graph *graph);
void checker_graph_free(struct device_graph *graph);

/* As the calls of these names in device.h. */
struct device_graph *checker_graph_create(struct device *device, const struct device_node *nodes,
                                          uint32_t count);
void checker_graph_destroy(struct device *device, struct device_graph *graph);

#endif
