/* The child process that compiles, and what it and the worker say to each other.
 *
 * The child's standard output is a file that holds the request, and it appends the reply. Its
 * standard input is a socket, on which a byte announces each request, and a byte back its reply. A
 * child that will take no further request exits with 0 instead. When the worker's end closes, the
 * child gives up.
 *
 * Its one argument is the target.
 *
 * Request: the source's name, a record of kernels' names, and then the packed source.
 * Reply: a status and a message. With GPUTASK_OK, then the image, its image_facts, and for each
 * kernel its name, a status, its symbol or a message, and its signature. */
#ifndef COMPILE_CHILD_H
#define COMPILE_CHILD_H

#include <limits.h>

#include "common/error.h"
#include "daemon/compile/compiler.h"
#include "daemon/compile/record.h"
#include "daemon/compile/source.h"

struct child_request {
    struct bytes names;
    struct source source;
};

struct child_limits {
    uint64_t seconds;
    uint64_t memory;
    uint64_t cache;
};

/* compilation.c: runs a compiler, and finds the signatures of the kernels in what it makes. */

/* On success, appends to `compiled` the image, a line with the symbol of each named kernel, the
 * image_facts, and then pairs of a symbol and its signature. `*log` is to be freed in any case. */
gputask_status compilation_run(const struct compiler *compiler, const struct source *source,
                               const struct compilation *compilation, record *compiled, char **log);

/* options.c: the compiler options that mean the same on every device. */
struct options {
    const char *standard;
    VECTOR(const char *) tuning;
    /* -D and -U as lines of source, which can follow the prelude and so cannot break it. */
    char *macros;
};

/* Call options_free() whatever this returns. The options point into `given`. */
bool options_parse(struct options *options, struct bytes given, struct error *error);
void options_free(struct options *options);

/* workspace.c: lays a source and its headers out as files, for a compiler to read. */
#define WORKSPACE_SOURCE "gputask-source.cu"

/* The headers that every device has. */
extern const struct embedded_file common_headers[];

struct workspace {
    char root[PATH_MAX];
    bool has_includes; /* Whether `root` has the embedded headers, which stay between requests. */
    /* Of the current source: */
    bool is_filled;
    bool is_nested; /* It lies deep below `root`, with a copy of the embedded headers. */
    char include[PATH_MAX];
};

/* Fills `root`, and then moves to the source's own directory within it. `macros` are lines that go
 * between the prelude and the source. */
bool workspace_fill(struct workspace *workspace, const struct compiler *compiler,
                    const struct source *source, const char *macros, struct error *error);
/* Puts the source's alternative in the place of its text. */
bool workspace_use_alternative(const struct source *source, const char *macros,
                               struct error *error);

/* Removes the source, and leaves `include` at the embedded headers that stay. */
bool workspace_clear(struct workspace *workspace, const struct compiler *compiler);
void remove_tree(const char *path);

/* session.c: what a compiling process keeps from one request to the next. At first only the
 * target, the limits and the workspace's root are set, which is empty. */
struct session {
    const char *target;
    struct child_limits limits;
    struct workspace workspace;
    const struct compiler *compiler; /* Once it is open. */
    struct digest identity;          /* Of that compiler, its headers and the target. */
    record map_options; /* Those of the last map, which the next is likely to have too. */
    bool is_spent;      /* Something has failed that the source does not explain. */
};

/* Whether its compiler can do anything before there is a source. */
bool session_gains_by_warming(const char *target);
bool session_open(struct session *session, struct error *error);
/* Of the workspace's source, with no kernels named. It points into its arguments. */
struct compilation session_compilation(const struct session *session,
                                       const struct options *options);
void session_expect_options(struct session *session, struct bytes map_options);
/* Gets ready for the next request. False if it can take none. */
bool session_prepare(struct session *session);

/* resolve.c: makes one image with as many of the kernels that were asked for as the source can
 * give. Returns the reply that is described above. */
record resolve(struct session *session, const struct child_request *request);

/* cache.c: the user's compiled images, in $XDG_CACHE_HOME/gputask. Any failure is only a miss. */

/* Makes the directory if need be. Returns its descriptor, or -1, which the calls below accept. */
int cache_open(void);
bool cache_load(int cache, const struct digest *key, record *entry);
/* Now and then it also removes the least recently used entries, down to `limit` bytes. */
void cache_store(int cache, const struct digest *key, struct bytes entry, uint64_t limit);

#endif
