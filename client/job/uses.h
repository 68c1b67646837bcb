/* Which buffers a job's task uses, whatever its kind. */
#ifndef JOB_USES_H
#define JOB_USES_H

#include "client/job/job.h"

typedef void use_visitor(void *context, size_t buffer, gputask_mode mode);

/* A buffer that the task names twice is visited twice. A reduction counts as a write. */
void visit_uses(const struct job *job, const struct job_task *task, use_visitor *visit,
                void *context);

#endif
