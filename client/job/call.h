/* Reads a `call` task: a copy, a swap, a fill, a save, or a routine from
 * common/ops/routines.def. */
#ifndef JOB_CALL_H
#define JOB_CALL_H

#include "client/job/reader.h"

bool call_read(struct reader *reader, const struct node *node, struct job_task *task);

#endif
