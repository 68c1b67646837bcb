/* Runs a compiler, and finds the signatures of the kernels in what it makes. */
#ifndef WORKER_COMPILATION_H
#define WORKER_COMPILATION_H

#include "daemon/compile/compiler.h"
#include "daemon/compile/source.h"

/* On success, appends to `compiled` the image, a line with the symbol of each named kernel, the
 * image_facts, and then pairs of a symbol and its signature. `*log` is to be freed in any case. */
gputask_status compilation_run(const struct compiler *compiler, const struct source *source,
                               const struct compilation *compilation, record *compiled, char **log);

#endif
