/* Lays a source and its headers out as files, for a compiler to read. */
#ifndef WORKER_WORKSPACE_H
#define WORKER_WORKSPACE_H

#include <limits.h>

#include "daemon/compile/compiler.h"
#include "daemon/compile/source.h"

#define WORKSPACE_SOURCE "gputask-source.cu"

/* The headers that every device has. */
extern const struct embedded_file common_headers[];

struct workspace {
    char include[PATH_MAX];
};

/* Fills the working directory, and then moves to the source's own directory within it. `macros`
 * are lines that go between the prelude and the source. */
bool workspace_fill(struct workspace *workspace, const struct compiler *compiler,
                    const struct source *source, const char *macros, struct error *error);

#endif
