/* Turns a client's module into functions on the device, without blocking the loop.
 *
 * Source is compiled in a child process, through the user's disk cache. instances.h says which
 * clients share what is loaded, and for how long it stays. */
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
    bool generated; /* By the worker, which needs no signatures for its kernels. */
};

struct programs;
struct program;

/* A client that asks for kernels. All zeros at first, and withdrawn before it goes. */
struct asker {
    struct program_request *held;
    struct output *output; /* NULL until something is built for it. */
};

struct programs *programs_create(uv_loop_t *loop, struct device *device);
/* Every program has been released, and every asker withdrawn. The loop must run on until it is
 * empty. */
void programs_release(struct programs *programs);

/* Copies the source. It cannot fail: what is wrong with it is told to those who ask for a kernel.
 */
struct program *program_create(struct programs *programs, const struct program_source *source);
/* Kernels that were asked for are still answered. */
void program_release(struct program *program);

/* `code` is NULL on failure. Otherwise it is in use until it is released. */
typedef void program_found(void *context, const struct code *code, const struct error *error);
/* Answers exactly once, but never from within this call. The request is held, so that the kernels
 * of one source can compile together. */
void program_find(struct program *program, struct asker *asker, const char *name,
                  program_found *found, void *context);
/* Lets the next programs_start() have the asker's held requests. */
void programs_admit(struct programs *programs, struct asker *asker);
/* Sets to work on those. Kernels that are loaded already are answered before it returns. */
void programs_start(struct programs *programs);
/* Fails the asker's unanswered requests, ends the compiling that nobody else waits for, and closes
 * its output. */
void programs_withdraw(struct programs *programs, struct asker *asker);
/* Gives up the modules that should be unloaded now, if there are any. `idle` is whether the device
 * has no work. It is cheap enough to call all the time. */
struct unloading *programs_sweep(struct programs *programs, bool idle);

/* The compiling child: `gputask-worker --compile ...`, given the arguments after that flag. */
int program_compiler_main(int argc, char **argv);

#endif
