/* Makes one image with as many of the kernels that were asked for as the source can give. */
#ifndef WORKER_RESOLVE_H
#define WORKER_RESOLVE_H

#include "daemon/compile/child.h"

/* Returns the reply that child.h describes. The working directory is empty, and is its own. */
record resolve(const struct child_request *request, const struct child_limits *limits);

#endif
