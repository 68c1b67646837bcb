/* A job may read the results of earlier ones, its sources. They are kept until it has ended. */
#ifndef SUPERVISOR_JOBS_SOURCES_H
#define SUPERVISOR_JOBS_SOURCES_H

#include "daemon/supervisor/jobs/state.h"

/* For a job that has not ended, when it is listed; and when it ends. */
void sources_retain(const struct job *job);
void sources_release(const struct job *job);
/* Fails, naming a reader, if a job that has not ended needs this one's result. */
bool sources_allow_deleting(const struct job *job, struct error *error);

#endif
