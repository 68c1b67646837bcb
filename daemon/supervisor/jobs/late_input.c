/* Receives a job file's input after it was submitted. A job file that follows a command may read
 * what that command writes, and the daemon cannot see users' folders. So the submitting process
 * stays as the job's monitor, and sends the input once the earlier jobs have completed. */
#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

bool late_input_is_due(const struct job *job)
{
    return job_is_pending(job) && job->record->spec->awaits_input && job->unmet == 0;
}

static int begin(struct job *job, struct error *error)
{
    int spool = job->owner->queue->store.spool;

    spool_remove(spool, job->record->id, SPOOL_BIT(SPOOL_INPUT));
    job_charge(job, 0);
    if (!job_is_feasible(job, error) || !quota_admits(job, error))
        return -1;
    job_charge(job, job->record->spec->input_size);
    return spool_create(spool, job->record->id, SPOOL_INPUT, error);
}

int late_input_take(struct job *job, const Queue__Supply *request)
{
    Queue__Spec *spec = job->record->spec;
    struct error error;
    int fd = -1;

    if (!late_input_is_due(job))
        return -1;
    if (request->failure && request->failure->status != GPUTASK_OK) {
        job_end(job, request->failure);
        return -1;
    }
    spec->memory = MIN(request->memory, INT64_MAX);
    spec->least_memory = MIN(request->least_memory, spec->memory);
    spec->input_size = MIN(request->input_size, INT64_MAX);
    if (request->is_written ? !submission_check(job, &error) : (fd = begin(job, &error)) < 0)
        job_fail(job, error.status, error.text);
    else if (request->is_written)
        job_input_arrived(job);
    return fd;
}
