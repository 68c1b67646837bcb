/* Which pending jobs start now. */
#ifndef SUPERVISOR_JOBS_ADMISSION_H
#define SUPERVISOR_JOBS_ADMISSION_H

#include "daemon/supervisor/jobs/state.h"

/* Starts all that may start, if anything has happened since the last time. */
void admission_review(struct queue *queue);
/* Sets the text to the reason why a pending job has not started. */
void admission_explain(const struct job *job, struct error *reason);

#endif
