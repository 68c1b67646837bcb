/* Graphs. Creating one only copies its nodes; a launcher builds it when it is first used. */
#ifndef CUDA_GRAPH_H
#define CUDA_GRAPH_H

#include "daemon/device/cuda/gpu.h"

/* As in device_ops. */
struct device_graph *cuda_graph_create(struct device *device, const struct device_node *nodes,
                                       uint32_t count);

/* These call the driver. The first two end the device if they fail. */
void graph_update(struct device_graph *graph, uint32_t node, const struct device_op *op);
void graph_launch(struct device_graph *graph, CUstream stream);
void graph_free(struct device_graph *graph);

#endif
