/* What the worker and its compiling child say to each other.
 *
 * The child's standard output is a file that holds the request, and it appends the reply. Its
 * standard input is a socket that carries nothing: when the worker's end closes the child gives up,
 * and when the child's end closes it has finished.
 *
 * Request: the target, the source's name, a record of kernels' names, and then the packed source.
 * Reply: a status and a message. With GPUTASK_OK, then the image, its image_facts, and for each
 * kernel its name, a status, its symbol or a message, and its signature. */
#ifndef WORKER_CHILD_H
#define WORKER_CHILD_H

#include "daemon/compile/source.h"

struct child_request {
    const char *target;
    struct bytes names;
    struct source source;
};

struct child_limits {
    uint64_t seconds;
    uint64_t memory;
    uint64_t cache;
};

#endif
