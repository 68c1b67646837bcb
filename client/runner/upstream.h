/* What a new job takes from its *upstream* jobs: those that it follows by --after. */
#ifndef RUNNER_UPSTREAM_H
#define RUNNER_UPSTREAM_H

#include "client/runner/link.h"
#include "client/runner/result.h"
#include "client/runner/runner.h"

/* ancestors.c */
typedef VECTOR(uint64_t) job_ids;

struct ancestors {
    job_ids files; /* The user's job files whose results count, the oldest first. */
    /* A command among them has not ended, or a job file has yet to read what one wrote. */
    bool inputs_pending;
};

/* Free `files.items` on failure too. */
bool ancestors_find(struct ancestors *ancestors, struct link *link, const Queue__Spec *spec,
                    struct failure *failure);

/* writes.c: the files that a queued job file has written, or will write, and what arrays they hold.
 */
struct written_file {
    char *name;            /* As the job's result has it. */
    char *path;            /* Absolute, and without links; or NULL if its folder is gone. */
    bool is_numbered;      /* JOB_COUNTER in both stands for the number of any snapshot. */
    gputask_layout layout; /* That of a token if it is not known. */
};

/* All zeros is none. */
struct writes {
    VECTOR(struct written_file) files;
    bool unknown; /* The job has yet to get its input. */
};

/* A job that has failed writes nothing. Free it on failure too. */
bool writes_find(struct writes *writes, struct link *link, uint64_t id, struct failure *failure);
/* The last that goes to `path`, which is absolute and without links; or NULL. `*name` is then its
 * name in the result, to free(). */
const struct written_file *writes_match(const struct writes *writes, const char *path, char **name);
void writes_free(struct writes *writes);

/* upstream.c: it asks the daemon only when the answer is needed. */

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
