/* Replaces the file system for a job that runs away from its files, as a queued job does. */
#ifndef JOB_STORE_H
#define JOB_STORE_H

#include <stdio.h>

#include "client/job/failure.h"

struct job_module;

/* Where a function is NULL, or the store is, the file system serves. */
struct job_store {
    /* The job file, a .npy file or a module's file: a seekable stream for the caller to close. */
    FILE *(*open)(void *context, const char *path, uint64_t *size, struct failure *failure);
    bool (*open_module)(void *context, gputask_client *client, const struct job_module *module,
                        gputask_module *handle, struct failure *failure);
    /* An output, a snapshot or a trace. The caller writes it from front to back, and closes it
     * before creating another. A path may come again, and then the last file counts. */
    FILE *(*create)(void *context, const char *path, struct failure *failure);
    void *context;
    /* Keeps the first `count` files that were created, and adds `ending` to their names. */
    bool (*set_aside)(void *context, size_t count, const char *ending, struct failure *failure);
    /* For a job that is only checked: says whether an input is yet to be written, in which case it
     * is not opened. `layout` is NULL for a module. For an array that is to come it is set, to that
     * of a token if it is not known. */
    bool (*foresee)(void *context, const char *path, bool *is_to_come, gputask_layout *layout,
                    struct failure *failure);
};

#endif
