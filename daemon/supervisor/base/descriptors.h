/* Descriptors that pass between the supervisor and its workers. */
#ifndef SUPERVISOR_BASE_DESCRIPTORS_H
#define SUPERVISOR_BASE_DESCRIPTORS_H

#include <stdbool.h>
#include <uv.h>

/* The host's is a memfd and a GPU's a device. Closing anything else can block for ever: in each
 * child that we fork, too, so it is not kept. */
bool is_memory(int fd);
/* For one from a worker, since closing it can wait for a driver or a file system. */
void close_in_background(uv_loop_t *loop, int fd);

#endif
