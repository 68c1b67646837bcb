/* The modules that a worker has loaded, and which of them to unload.
 *
 * An *instance* is one loaded image. All clients share one that has no state and does not print.
 * Any other is private to the client that it was loaded for, and goes when that client has gone.
 * Beyond that, only the most recently used of the unused instances stay loaded. */
#ifndef WORKER_INSTANCES_H
#define WORKER_INSTANCES_H

#include "daemon/compile/build.h"

/* The programs that have the same digest. */
struct program_group {
    struct digest digest;
    size_t program_count;
    struct instance *instances; /* Oldest first. */
    struct queued_build *queued;
    UT_hash_handle hh;
};

struct instances;

struct instances *instances_create(struct device *device);
/* Leaves the modules to the device, which is about to be closed. */
void instances_destroy(struct instances *all);

/* Each program of a group calls these once. */
struct program_group *group_open(struct instances *all, const struct digest *digest);
void group_close(struct instances *all, struct program_group *group);

/* Begins a use of a kernel that is loaded for this requester. NULL if there is none. */
struct code *group_use(struct program_group *group, const struct requester *requester,
                       const char *name);
/* Tells a build what its requester has loaded. Returns the instance that it will add kernels to,
 * which stays loaded until instances_finish(), or NULL if it will load one. */
struct instance *instances_prepare(struct program_group *group, const struct requester *requester,
                                   struct build *build);
/* Takes the build's module and its kernels. `requester` is NULL if it has gone. */
void instances_finish(struct instances *all, struct program_group *group, struct instance *extended,
                      const struct requester *requester, struct build *build);

void instances_forget(struct instances *all, const struct requester *requester);
/* As programs_sweep(). */
struct unloading *instances_sweep(struct instances *all, bool idle);

#endif
