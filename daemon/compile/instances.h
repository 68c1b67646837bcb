/* The modules that a worker has loaded, and which of them to unload.
 *
 * An *instance* is one loaded image. All clients share one that has no state and does not print.
 * Any other is private to the client that it was loaded for, and goes when that client has gone.
 * Beyond that, only the most recently used of the unused instances stay loaded. */
#ifndef WORKER_INSTANCES_H
#define WORKER_INSTANCES_H

#include "daemon/compile/build.h"

/* What all programs with the same digest have in common. */
struct contents {
    struct digest digest;
    size_t program_count;
    struct instance *instances; /* Oldest first. */
    struct turn *turn;
    UT_hash_handle hh;
};

struct instances;

struct instances *instances_create(struct device *device);
/* Leaves the modules to the device, which is about to be closed. */
void instances_destroy(struct instances *all);

/* For one more program, and for one less. */
struct contents *contents_open(struct instances *all, const struct digest *digest);
void contents_close(struct instances *all, struct contents *contents);

/* Begins a use of a kernel that is loaded for this asker. NULL if there is none. */
const struct code *contents_use(struct contents *contents, const struct asker *asker,
                                const char *name);
/* Tells a build what its asker has loaded. Returns the instance that it will add kernels to, which
 * stays loaded until instances_finish(), or NULL if it will load one. */
struct instance *instances_prepare(struct contents *contents, const struct asker *asker,
                                   struct build *build);
/* Takes the build's module and its kernels. `asker` is NULL if it has gone. */
void instances_finish(struct instances *all, struct contents *contents, struct instance *extended,
                      const struct asker *asker, struct build *build);

void instances_forget(struct instances *all, const struct asker *asker);
/* As programs_sweep(). */
struct unloading *instances_sweep(struct instances *all, bool idle);

#endif
