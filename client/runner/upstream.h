/* The files that a new job takes from its *upstream* jobs: those that it follows by --after, as
 * ancestors.h finds them. The daemon is asked only when the answer is needed. */
#ifndef RUNNER_UPSTREAM_H
#define RUNNER_UPSTREAM_H

#include "client/runner/ancestors.h"
#include "client/runner/result.h"
#include "client/runner/writes.h"

/* Set `link` and `spec`, and zero the rest. */
struct upstream {
    struct link *link;
    const Queue__Spec *spec; /* Of the new job. */
    bool is_known;
    struct ancestors ancestors;
    VECTOR(struct writes) writes; /* Of the newest few of `ancestors.files`, the newest first. */
};

struct upstream_output {
    uint64_t job; /* 0 if no job file writes it. */
    char *name;   /* In that job's result; to free(). */
    gputask_layout layout;
};

/* Makes `ancestors` valid. */
bool upstream_load(struct upstream *upstream, struct failure *failure);
/* Which of the job files writes `path` last. */
bool upstream_find_output(struct upstream *upstream, const char *path,
                          struct upstream_output *output, struct failure *failure);
/* Adds the job files that write anything, or may, the oldest first. */
bool upstream_list_writers(struct upstream *upstream, job_ids *ids, struct failure *failure);
void upstream_free(struct upstream *upstream);

/* For a command that is about to start: writes the outputs of a job that has completed, except
 * those of `newer` jobs. Files that were written before are not replaced, since they may have been
 * changed on purpose. */
bool upstream_write_files(struct link *link, uint64_t id, struct written_paths *newer,
                          struct failure *failure);

#endif
