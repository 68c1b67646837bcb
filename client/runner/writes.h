/* The files that a queued job file has written, or will write, and what arrays they hold. */
#ifndef RUNNER_WRITES_H
#define RUNNER_WRITES_H

#include "client/runner/link.h"
#include "client/runner/runner.h"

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

#endif
