/* A job file that has been checked, with all that it reads: what `submit` copies to the spool. */
#ifndef RUNNER_JOB_BUNDLE_H
#define RUNNER_JOB_BUNDLE_H

#include "client/job/names.h"
#include "client/runner/archive.h"
#include "client/runner/runner.h"
#include "client/runner/upstream.h"

struct job_bundle {
    struct job job;
    struct catalog catalog;
    /* For each entry: its bytes, or NULL for an array, which is copied from its file. */
    VECTOR(void *) contents;
    struct names files;
    struct upstream *upstream;
    struct job_store store;
    const struct tree_source *text; /* Of the job file, if it was read before; or NULL. */
    bool is_incomplete;             /* It lacks its inputs, since a command may yet write them. */
    job_ids sources;                /* The earlier jobs whose results it reads. */
};

/* `text` may be NULL. Free the bundle on failure too. */
bool job_bundle_build(struct job_bundle *bundle, const struct run_options *options,
                      struct upstream *upstream, const struct tree_source *text,
                      struct failure *failure);
/* Writes catalog_archive_size() bytes, and syncs them. */
bool job_bundle_write(const struct job_bundle *bundle, int fd, struct failure *failure);
void job_bundle_free(struct job_bundle *bundle);

#endif
