/* Files that a job reads. */
#ifndef JOB_INPUT_H
#define JOB_INPUT_H

#include "client/job/store.h"

/* Opens a regular file, or returns NULL. Never waits, even for a FIFO. */
FILE *input_open(const struct job_store *store, const char *path, uint64_t *size,
                 struct failure *failure);
/* As the store's `foresee`. Without that, no input is to come. */
bool input_foresee(const struct job_store *store, const char *path, bool *is_to_come,
                   gputask_layout *layout, struct failure *failure);

#endif
