/* Turns a client's module into functions on the device, without blocking the loop.
 *
 * A *program* is the source or binary of one module. To get a kernel from it, a client calls
 * program_find(). Source is then compiled in a child process (child.h), through the user's disk
 * cache, and loaded (build.h). instances.h says which clients share what is loaded, and
 * for how long it stays. */
#ifndef WORKER_PROGRAM_H
#define WORKER_PROGRAM_H

#include <uv.h>

#include "daemon/compile/output.h"
#include "daemon/engine/code.h"

struct program_header {
    const char *name; /* Relative to the directory of the source. */
    const void *data;
    size_t size;
};

struct program_source {
    const char *name; /* Its ending gives the format. */
    const void *data;
    size_t size;
    size_t option_count;
    const char *const *options;
    size_t header_count;
    const struct program_header *headers;
    bool generated;          /* Made by the worker, which needs no signatures for its kernels. */
    const char *alternative; /* Source to use if `data` does not compile, or NULL. */
    /* No task needs it. It never takes the last free compiler. Loading waits for running kernels
     * and stalls all launches, so it is loaded only by a programs_sweep() that is `quiet`. */
    bool optional;
};

struct programs;
struct program;

/* A client that requests kernels. Zero it at first, and call programs_withdraw() at its end. */
struct requester {
    struct program_request *deferred;
    struct output *output; /* NULL until something is built for it. */
};

struct programs *programs_create(uv_loop_t *loop, struct device *device);
/* Has the compiler load now, and not with the first source. */
void programs_warm(struct programs *programs);
/* Every program has been released, and every requester withdrawn. The loop must run on until it is
 * empty. */
void programs_release(struct programs *programs);

/* Copies the source. Errors in it are reported later, to whoever requests a kernel. */
struct program *program_create(struct programs *programs, const struct program_source *source);
/* Kernels that were asked for are still answered. */
void program_release(struct program *program);

/* `code` is NULL on failure. Otherwise it is in use until it is released. */
typedef void program_found(void *context, struct code *code, const struct error *error);
/* Calls `found` exactly once, but never from within this call. The request is deferred until
 * programs_admit(), so that the kernels of one source can compile together. That of an optional
 * program is not, since it may come between two of those. */
void program_find(struct program *program, struct requester *requester, const char *name,
                  program_found *found, void *context);
/* Passes the deferred requests on to the next programs_start(). */
void programs_admit(struct programs *programs, struct requester *requester);
/* Starts on those requests. Kernels that are loaded already are answered before it returns. */
void programs_start(struct programs *programs);
/* Fails the requester's unanswered requests, ends the compiling that nobody else waits for, and
 * closes its output. */
void programs_withdraw(struct programs *programs, struct requester *requester);
/* Returns the modules that should be unloaded now, or NULL. `idle` is whether the device has no
 * work. `quiet` is whether a load would delay nobody, and starts those of optional programs. It is
 * cheap enough to call on every pass of the loop. */
struct unloading *programs_sweep(struct programs *programs, bool idle, bool quiet);

/* The compiling child: `gputask-worker --compile ...`, given the arguments after that flag. */
int program_compiler_main(int argc, char **argv);

#endif
