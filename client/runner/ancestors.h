/* The jobs that a new one follows by --after, directly or through others.
 *
 * A job is to read what those wrote. A job file's outputs stay in the spool, so a later job file
 * takes them from there, and a later command has them written to their places before it starts. A
 * command writes the user's folders itself, so a later job file reads those once it has completed.
 * That command may have changed what earlier job files wrote, so their results no longer count. */
#ifndef RUNNER_ANCESTORS_H
#define RUNNER_ANCESTORS_H

#include "client/runner/link.h"

typedef VECTOR(uint64_t) job_ids;

struct ancestors {
    job_ids files; /* The user's job files whose results count, the oldest first. */
    /* A command among them has not ended, or a job file has yet to read what one wrote. */
    bool inputs_pending;
};

/* Free `files.items` on failure too. */
bool ancestors_find(struct ancestors *ancestors, struct link *link, const Queue__Spec *spec,
                    struct failure *failure);

#endif
