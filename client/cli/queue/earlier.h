/* What a new job takes from the jobs that it follows. ancestors.h says which those are. The daemon
 * is asked only once there is a need to know. */
#ifndef CLI_QUEUE_EARLIER_H
#define CLI_QUEUE_EARLIER_H

#include "client/cli/queue/ancestors.h"
#include "client/cli/queue/result.h"
#include "client/cli/queue/writes.h"

/* Set `link` and `spec`, and zero the rest. */
struct earlier {
    struct link *link;
    const Queue__Spec *spec; /* Of the new job. */
    bool is_known;
    struct ancestors ancestors;
    VECTOR(struct writes) writes; /* Of the newest few of `ancestors.files`, the newest first. */
};

struct earlier_output {
    uint64_t job; /* 0 if no job file writes it. */
    char *name;   /* In that job's result; to free(). */
    gputask_layout layout;
};

/* Makes `ancestors` valid. */
bool earlier_learn(struct earlier *earlier, struct failure *failure);
/* Which of the job files writes `path` last. */
bool earlier_find_output(struct earlier *earlier, const char *path, struct earlier_output *output,
                         struct failure *failure);
/* Adds the job files that write anything, or may, the oldest first. */
bool earlier_list_writers(struct earlier *earlier, job_ids *ids, struct failure *failure);
void earlier_free(struct earlier *earlier);

/* For a command that is about to start: writes the outputs of a job that has completed, except
 * those of `newer` jobs. Files that were written before are not replaced, since they may have been
 * changed on purpose. */
bool earlier_write_files(struct link *link, uint64_t id, struct written_paths *newer,
                         struct failure *failure);

#endif
