/* One attempt to get some kernels of a module: compiles it if it is source, and loads it. */
#ifndef WORKER_BUILD_H
#define WORKER_BUILD_H

#include "common/hash.h"
#include "daemon/compile/children.h"
#include "daemon/compile/inspect.h"
#include "daemon/compile/output.h"

/* The result for one kernel. A table of these is keyed by name. */
struct lookup {
    char *name;
    struct code code; /* Its function is NULL if it failed. */
    struct instance *instance;
    gputask_status status;
    char *message;
    UT_hash_handle hh;
};

struct build {
    /* Set before the start, and left alone until `done`: */
    struct device *device;
    struct compiler_pool *compilers;
    const struct source *source;
    record names;
    struct output *output; /* Of the client that it is for. */
    /* Whether that client has already used an image of this source. `earlier_variable` names a
     * variable of that image, or is "". */
    bool has_earlier_image;
    char earlier_variable[64];
    void (*done)(struct build *build);
    /* If set, it is called once the compiler is free again, and the build waits for build_load().
     */
    void (*compiled)(struct build *build);

    /* What it has loaded, or NULL. If a binary is loaded already, set this before the start. */
    struct device_module *module;
    struct image_facts facts;
    bool splits_variables; /* It failed only because that client has another image. */
    /* The results. A name that is not among the kernels has failed with `error`. */
    struct lookup *kernels;
    struct error error;

    uv_work_t work;
    uv_poll_t reply_watch;
    struct compiler_child *child;
    record reply;
    bool cancelled, is_held;
};

void build_start(struct build *build, uv_loop_t *loop);
void build_load(struct build *build);
/* Ends its compiler and loads nothing. `done` is still called. */
void build_cancel(struct build *build);

struct lookup *lookup_find(struct lookup *table, const char *name);
/* Moves the functions that `to` lacks into it, and frees the rest. With NULL, frees all. */
void lookups_move(struct lookup **to, struct lookup **from);

#endif
