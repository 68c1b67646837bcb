/* What each request of queue.proto does. */
#ifndef SUPERVISOR_JOBS_REQUESTS_H
#define SUPERVISOR_JOBS_REQUESTS_H

#include "daemon/supervisor/jobs/session.h"

/* Replies, or sets what the session awaits. */
void requests_take(struct session *session, uint32_t type, const unsigned char *payload,
                   size_t size);
/* Replies if what the session awaits has come. */
void requests_review(struct session *session);

#endif
