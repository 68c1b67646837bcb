/* Watches the processes of jobs.
 *
 * A command is not our child. Its parent is its *exec monitor*, the `gputask` process that has
 * submitted it, which the stored record calls its `keeper`. The supervisor sees both only in /proc,
 * so it can go on watching them after a restart. */
#include <inttypes.h>
#include <signal.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum { MONITORS_PER_TICK = 64 };

static void apply_time_limit(struct job *job)
{
    const Queue__Job *record = job->record;
    uint64_t limit = job->owner->user->limits.time_ms;
    bool is_own = record->spec->timeout_ms > 0 && record->spec->timeout_ms <= limit;
    struct error error;

    if (is_own)
        limit = record->spec->timeout_ms;
    if (elapsed_ms(record->started_ms) >= limit) {
        error_set(&error, GPUTASK_TIMEOUT, "the job ran past %s of %g s",
                  is_own ? "its --timeout" : "the time limit", (double)limit / 1e3);
        job_stop(job, error.status, error.text);
    }
}

static void fail_without_monitor(struct job *job)
{
    if (!job_is_command(job))
        job_fail(job, GPUTASK_LOST,
                 "the gputask process that was to read its inputs is gone: the machine "
                 "restarted, or it was killed");
    else if (job->record->process)
        job_stop(job, GPUTASK_LOST,
                 "the command is gone, and so is the gputask process that would have learnt its "
                 "exit status: the machine restarted, or they were killed");
    else
        job_fail(job,
                 job->record->spec->kind == QUEUE__KIND__KIND_DETACHED ? GPUTASK_LOST
                                                                       : GPUTASK_CANCELLED,
                 "the gputask process that was to start the command is gone: the machine "
                 "restarted, or it was killed");
}

/* Returns false if the command has ended, and its monitor has yet to report how. */
static bool inspect_command(struct job *job)
{
    const Queue__Job *record = job->record;

    if (process_lives(record->process)) {
        if (job->kill_at_ms || family_note(&job->family, record))
            return true;
        family_gather(&job->family, record);
        /* The pid of a monitor that was killed may be given to another process. */
        for (size_t i = 0; i < job->reservations.count && !process_lives(record->keeper); i++)
            job->reservations.items[i].monitor = 0;
        return true;
    }
    if (record->outcome)
        job_terminate(job, record->outcome);
    else if (!process_lives(record->keeper))
        fail_without_monitor(job);
    else if (record->process && !family_gather(&job->family, record))
        job_release_memory(job);
    return !record->process || record->outcome;
}

static void kill_now(struct job *job)
{
    if (job->runner) {
        child_kill(job->runner, SIGKILL);
        return;
    }
    if (family_gather(&job->family, job->record))
        family_signal(&job->family, SIGKILL);
    else if (process_is_out_of_reach(job->record->process, job->record->uid))
        job_abandon(job, "its command has become another user, and may still be running");
}

static void inspect(struct job *job)
{
    struct error error;

    if (!quota_apply(job, job->record->spec->input_size, &error))
        job_stop(job, error.status, error.text);
    if (job_is_running(job) && job_is_command(job) && !inspect_command(job))
        return;
    if (!job_is_running(job))
        return;
    if (job->kill_at_ms && loop_ms(job->owner->queue) >= job->kill_at_ms)
        kill_now(job);
    else if (!job->record->outcome)
        apply_time_limit(job);
    else if (!job->kill_at_ms) /* The previous daemon began to stop it. */
        job_terminate(job, job->record->outcome);
}

bool inspect_monitor(struct job *job)
{
    if (job_has_monitor(job) && job_is_pending(job) && !process_lives(job->record->keeper))
        fail_without_monitor(job);
    return !job_has_ended(job);
}

void inspect_jobs(struct queue *queue)
{
    for (struct job *job = queue->running, *next; job; job = next) {
        next = job->next;
        inspect(job);
    }
    for (size_t left = MIN(queue->monitored.count, MONITORS_PER_TICK); left > 0; left--) {
        uint64_t *id = &queue->monitored.items[queue->next_monitored++ % queue->monitored.count];
        struct job *job = job_find(queue, *id);

        if (!job || !job_is_pending(job) || !job_has_monitor(job) || !inspect_monitor(job))
            *id = queue->monitored.items[--queue->monitored.count];
    }
}

bool command_attach(struct job *job, pid_t pid, struct error *error)
{
    Queue__Job *record = job->record;

    if (!job_is_running(job) || (record->process && record->process->pid != (uint32_t)pid))
        return error_set(error, GPUTASK_CANCELLED, "job %" PRIu64 " is not waiting for its command",
                         record->id);
    if (!record->process)
        record->process = process_identify(pid);
    if (!record->process)
        return error_set(error, GPUTASK_UNAVAILABLE, "the daemon cannot see your processes");
    for (size_t i = 0; i < job->reservations.count; i++)
        job->reservations.items[i].pid = pid;
    journal_note(job);
    return true;
}

void command_finish(struct job *job, const Queue__Outcome *outcome)
{
    struct error ignored;

    if (job_is_running(job)) {
        quota_apply(job, 0, &ignored);
        job_terminate(job, outcome);
    }
}

void inspect_after_restart(struct queue *queue)
{
    for (struct job *job = queue->running, *next; job; job = next) {
        next = job->next;
        if (!job_is_command(job))
            runner_mark_lost(job);
    }
    inspect_jobs(queue);
}
