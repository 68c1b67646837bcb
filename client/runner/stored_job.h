/* A job file as `submit` stored it: how to run it, and where each of its inputs is. */
#ifndef RUNNER_STORED_JOB_H
#define RUNNER_STORED_JOB_H

#include "client/job/names.h"
#include "client/runner/archive.h"
#include "client/runner/runner.h"

/* All zeros is a closed one. */
struct stored_job {
    struct archive archive;
    struct run_options options;
    struct names files, modules; /* To the index of each in the archive. */
    VECTOR(char *) texts;        /* What `options` points to. */
};

/* What is stored of the options. Give it to a catalog. */
Queue__Submission *stored_job_submission(const struct run_options *options);

/* Leaves `fd` to the caller. Close it on failure too. */
bool stored_job_open(struct stored_job *stored, int fd, struct failure *failure);
/* An entry with ROLE_FILE or ROLE_EARLIER_OUTPUT, or NULL. */
const Queue__Entry *stored_job_find(const struct stored_job *stored, const char *path,
                                    struct failure *failure);
void stored_job_close(struct stored_job *stored);

#endif
