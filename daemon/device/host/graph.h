/* A graph as the CPU runs it: one node at a time, in an order that its edges allow. */
#ifndef HOST_GRAPH_H
#define HOST_GRAPH_H

#include "daemon/device/device.h"

struct host_graph;

/* The nodes run in the order in which they are given. */
struct host_graph *host_graph_create(const struct device_node *nodes, uint32_t count);
void host_graph_destroy(struct host_graph *graph);

/* These two are for between launches. `order` has every node, each after its predecessors. */
void host_graph_update(struct host_graph *graph, uint32_t node, const struct device_op *op);
void host_graph_reorder(struct host_graph *graph, const uint32_t *order);

/* The op to run now that the last one is done, or NULL at the end of a launch; the call after that
 * begins the next launch. */
const struct device_op *host_graph_next(struct host_graph *graph);

#endif
