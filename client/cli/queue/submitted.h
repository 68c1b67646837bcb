/* A job file as `submit` handed it in: its command line, and where each of its inputs is. */
#ifndef CLI_QUEUE_SUBMITTED_H
#define CLI_QUEUE_SUBMITTED_H

#include "client/cli/options.h"
#include "client/cli/queue/archive.h"
#include "client/job/names.h"

/* All zeros is a closed one. */
struct submitted {
    struct archive archive;
    struct options options;
    struct names files, modules; /* To the index of each in the archive. */
    VECTOR(char *) arguments;
};

/* Leaves `fd` to the caller. Close it on failure too. */
bool submitted_open(struct submitted *submitted, int fd, struct failure *failure);
/* An entry with ROLE_FILE or ROLE_EARLIER_OUTPUT, or NULL. */
const Queue__Entry *submitted_find(const struct submitted *submitted, const char *path,
                                   struct failure *failure);
void submitted_close(struct submitted *submitted);

#endif
