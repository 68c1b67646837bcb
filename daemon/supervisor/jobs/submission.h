/* What a new job has to satisfy. */
#ifndef SUPERVISOR_JOBS_SUBMISSION_H
#define SUPERVISOR_JOBS_SUBMISSION_H

#include "daemon/supervisor/jobs/session.h"

/* Makes the session's submission from a copy of the spec. Sets `fd` to the file for the client to
 * fill, or to -1 if there is none. */
bool submission_begin(struct session *session, const Queue__Spec *spec, int *fd,
                      struct error *error);
/* Whether the client has sent all of it. */
bool submission_check(const struct job *job, struct error *error);
/* After its commit: lists the job, or deletes it. */
bool submission_end(struct session *session, struct error *error);

#endif
