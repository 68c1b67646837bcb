/* Changes a job's state, and notes each change in the journal.
 *
 *     submitted -> PENDING -> RUNNING -> ended -> forgotten
 *
 * Nothing runs until RUNNING is on disk, so a daemon that is killed never runs a job twice. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"
#include "proto/states.h"

/* Adds the job to its owner's counts, or with -1 takes it out. */
static void count_job(struct job *job, int step)
{
    struct owner *owner = job->owner;

    fairness_update_usage(owner);
    if (job_is_running(job))
        owner->running += step;
    if (job_is_pending(job))
        owner->pending += step;
    if (job_is_pending(job) && job_has_monitor(job))
        owner->waiting_commands += step;
}

static void set_state(struct job *job, Queue__State state, struct job **list)
{
    count_job(job, -1);
    job->record->state = state;
    count_job(job, 1);
    job_move(job, list);
    if (job->owner->starved == job)
        job->owner->starved = NULL;
    job->owner->queue->may_admit = true;
    journal_note(job);
}

static void set_outcome(struct job *job, const Queue__Outcome *outcome)
{
    if (job->record->outcome)
        return;

    Queue__Outcome *copy = job->record->outcome = must(malloc(sizeof *copy));
    queue__outcome__init(copy);
    copy->status = outcome->status <= GPUTASK_PROTOCOL ? outcome->status : GPUTASK_FAILED;
    copy->exit_status = outcome->exit_status & 0xff;
    copy->message = must(strndup(outcome->message, QUEUE__LIMIT__LIMIT_MESSAGE));
    copy->tasks = outcome->tasks;
}

static Queue__Outcome outcome_of(gputask_status status, const char *message)
{
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;

    outcome.status = status;
    outcome.message = (char *)message;
    return outcome;
}

static Queue__State state_after(const Queue__Outcome *outcome)
{
    switch (outcome->status) {
    case GPUTASK_OK:
        return QUEUE__STATE__STATE_COMPLETED;
    case GPUTASK_CANCELLED:
        return QUEUE__STATE__STATE_CANCELLED;
    case GPUTASK_TIMEOUT:
        return QUEUE__STATE__STATE_TIMEOUT;
    case GPUTASK_LOST:
        return QUEUE__STATE__STATE_LOST;
    default:
        return QUEUE__STATE__STATE_FAILED;
    }
}

/* Reserves memory on those devices in the job's record that the daemon still serves. */
static void reserve(struct job *job)
{
    const Queue__Job *record = job->record;
    struct queue *queue = job->owner->queue;

    for (size_t i = 0; i < record->n_devices; i++) {
        struct error ignored;
        const char *name = *record->uuids[i] ? record->uuids[i] : record->devices[i];
        struct device *device = devices_find(&queue->server->devices, name, &ignored);

        if (device)
            VECTOR_PUSH(&job->reservations, job_reservation(job, device, record->reserved));
    }
    for (size_t i = 0; i < job->reservations.count; i++)
        ledger_reserve(&job->reservations.items[i]);
}

void job_release_memory(struct job *job)
{
    for (size_t i = 0; i < job->reservations.count; i++)
        ledger_release(&job->reservations.items[i]);
    job->owner->queue->may_admit |= job->reservations.count > 0;
    job->reservations.count = 0;
}

void job_start(struct job *job, struct device *const *devices, uint64_t bytes)
{
    Queue__Job *record = job->record;
    struct queue *queue = job->owner->queue;

    record->n_devices = record->n_uuids = record->spec->gpus;
    record->devices = must(calloc(record->n_devices, sizeof *record->devices));
    record->uuids = must(calloc(record->n_uuids, sizeof *record->uuids));
    for (size_t i = 0; i < record->n_devices; i++) {
        record->devices[i] = must(strdup(devices[i]->name));
        record->uuids[i] = must(strdup(devices[i]->info->uuid));
    }
    record->reserved = bytes;
    record->started_ms = wall_ms();
    reserve(job);
    set_state(job, QUEUE__STATE__STATE_RUNNING, &queue->running);
}

void job_requeue(struct job *job)
{
    Queue__Job *record = job->record;

    job_release_memory(job);
    for (size_t i = 0; i < record->n_devices; i++) {
        free(record->devices[i]);
        free(record->uuids[i]);
    }
    free(record->devices);
    free(record->uuids);
    record->devices = record->uuids = NULL;
    record->n_devices = record->n_uuids = record->reserved = record->started_ms = 0;
    set_state(job, QUEUE__STATE__STATE_PENDING, NULL);
    job_put_back(job);
}

static void end_alone(struct job *job, const Queue__Outcome *outcome)
{
    Queue__Job *record = job->record;
    struct owner *owner = job->owner;
    struct queue *queue = owner->queue;
    uint64_t bytes = 0;

    job_release_memory(job);
    family_free(&job->family);
    set_outcome(job, outcome);
    set_state(job, state_after(record->outcome), NULL);
    record->ended_ms = MAX(wall_ms(), record->started_ms);
    sources_release(job);
    retention_add(job);
    ++*(record->outcome->status == GPUTASK_OK ? &owner->completed : &owner->failed);
    if (record->started_ms) {
        owner->job_ms += record->ended_ms - record->started_ms;
        bytes = spool_size(queue->store.spool, record->id, SPOOL_LOG);
        if (job->log_is_over)
            bytes = MIN(bytes, SPOOL_SMALL_LOG);
        if (job_files(job) & SPOOL_BIT(SPOOL_RESULT))
            bytes += spool_size(queue->store.spool, record->id, SPOOL_RESULT);
    }
    job_charge(job, bytes);
}

static void make_ready_if_met(struct job *job)
{
    if (job->unmet == 0 && !job->record->spec->awaits_input)
        job_move(job, &job->owner->ready);
}

static void resolve_dependency(struct job *job)
{
    job->unmet--;
    make_ready_if_met(job);
}

void job_input_arrived(struct job *job)
{
    count_job(job, -1);
    job->record->spec->awaits_input = false;
    count_job(job, 1);
    job_charge(job, job->record->spec->input_size);
    make_ready_if_met(job);
    job->owner->queue->may_admit = true;
    journal_note(job);
}

/* Updates a pending job when one of the jobs in its `after` has ended. */
static void propagate_end(const struct job *earlier, struct job *job)
{
    char message[100];

    if (earlier->record->state != QUEUE__STATE__STATE_COMPLETED) {
        snprintf(message, sizeof message, "it waited for job %" PRIu64 ", which ended as %s",
                 earlier->record->id, state_name(earlier->record->state));
        Queue__Outcome outcome = outcome_of(GPUTASK_CANCELLED, message);
        end_alone(job, &outcome);
    } else {
        resolve_dependency(job);
    }
}

void job_end(struct job *job, const Queue__Outcome *outcome)
{
    VECTOR(struct job *) ended = {0};

    end_alone(job, outcome);
    /* This uses a stack and no recursion, since a chain may be as long as the queue. */
    VECTOR_PUSH(&ended, job);
    while (ended.count > 0) {
        struct job *earlier = ended.items[--ended.count];

        for (size_t i = 0; i < earlier->dependents.count; i++) {
            struct job *later = job_find(job->owner->queue, earlier->dependents.items[i]);

            if (!later || !job_is_pending(later))
                continue;
            propagate_end(earlier, later);
            if (job_has_ended(later))
                VECTOR_PUSH(&ended, later);
        }
        earlier->dependents.count = 0;
    }
    free(ended.items);
}

void job_fail(struct job *job, gputask_status status, const char *message)
{
    Queue__Outcome outcome = outcome_of(status, message);

    job_end(job, &outcome);
}

void job_terminate(struct job *job, const Queue__Outcome *outcome)
{
    struct queue *queue = job->owner->queue;
    const Queue__Job *record = job->record;

    if (job_has_ended(job))
        return;
    if (!job->runner && !(record->process && (family_gather(&job->family, record) ||
                                              process_lives(record->process)))) {
        job_end(job, outcome);
        return;
    }
    if (job->kill_at_ms)
        return;
    set_outcome(job, outcome);
    journal_note(job);
    job->kill_at_ms = loop_ms(queue) + MIN(queue->server->config.grace_ms, INT64_MAX);
    if (job->runner)
        child_kill(job->runner, SIGTERM);
    else
        family_signal(&job->family, SIGTERM);
}

void job_stop(struct job *job, gputask_status status, const char *message)
{
    Queue__Outcome outcome = outcome_of(status, message);

    job_terminate(job, &outcome);
}

void job_abandon(struct job *job, const char *why)
{
    Queue__Outcome *outcome = job->record->outcome;
    struct error both;

    error_set(&both, outcome->status, "%s, but %s", outcome->message, why);
    free(outcome->message);
    outcome->message = must(strndup(both.text, QUEUE__LIMIT__LIMIT_MESSAGE));
    job_end(job, outcome);
}

/* Drops cancelled dependents before the list grows, so that its size stays within the user's
 * limit. */
static void add_dependent(struct job *earlier, const struct job *job)
{
    size_t count = earlier->dependents.count;

    if (count == earlier->dependents.capacity) {
        earlier->dependents.count = 0;
        for (size_t i = 0; i < count; i++) {
            const struct job *later = job_find(job->owner->queue, earlier->dependents.items[i]);

            if (later && job_is_pending(later))
                earlier->dependents.items[earlier->dependents.count++] = later->record->id;
        }
        VECTOR_RESERVE(&earlier->dependents, 2 * earlier->dependents.count);
    }
    VECTOR_PUSH(&earlier->dependents, job->record->id);
}

/* A job in `after` that is no longer known must have completed. Had it failed, the cancellation of
 * its dependents would have been stored before it was deleted. */
static void register_pending(struct job *job)
{
    const Queue__Spec *spec = job->record->spec;
    struct queue *queue = job->owner->queue;

    job->unmet = spec->n_after;
    make_ready_if_met(job);
    for (size_t i = 0; i < spec->n_after && job_is_pending(job); i++) {
        struct job *earlier = job_find(queue, spec->after[i]);

        if (!earlier)
            resolve_dependency(job);
        else if (job_has_ended(earlier))
            propagate_end(earlier, job);
        else
            add_dependent(earlier, job);
    }
    if (job_has_monitor(job))
        VECTOR_PUSH(&queue->monitored, job->record->id);
    queue->may_admit = true;
}

void job_register(struct job *job)
{
    struct queue *queue = job->owner->queue;

    /* The status and `drain` find users and their reservations through their groups. So a job's
     * user needs a group on every device, even without a worker there. */
    FOR_EACH_DEVICE (&queue->server->devices, device)
        group_get(queue->pool, device, job->owner->user);
    job->is_listed = true;
    job->owner->unlisted--;
    count_job(job, 1);
    if (!job_has_ended(job))
        sources_retain(job);
    if (job_is_pending(job)) {
        register_pending(job);
    } else if (job_is_running(job)) {
        job_move(job, &queue->running);
        reserve(job);
    } else {
        retention_add(job);
    }
}
