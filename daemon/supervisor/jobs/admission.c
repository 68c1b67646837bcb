/* Decides which pending jobs start now. It goes through the users in fair order, starts the first
 * job that fits, and repeats until none does. Starved jobs go first: see fairness.c. */
#include <inttypes.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum {
    /* Only so many of a user's ready jobs are tried, so that a long queue costs no more. */
    LOOK_AHEAD = 128,
    DENIAL_MS = 2000, /* Until the user database is asked again. */
    MAX_GPUS = QUEUE__LIMIT__LIMIT_GPUS,
};

static bool check_exclusive(const struct job *job, const struct device *device, struct error *why)
{
    bool exclusive = job->record->spec->exclusive;

    for (const struct job *other = job->owner->queue->running; other; other = other->next)
        if ((exclusive || other->record->spec->exclusive) && job_runs_on(other, device))
            return error_set(why, GPUTASK_LIMIT,
                             exclusive ? "it needs all the memory of %s, where job %" PRIu64 " runs"
                                       : "all the memory of %s belongs to job %" PRIu64,
                             device->name, other->record->id);
    return !exclusive || !workers_use_device(device, NULL) ||
           error_set(why, GPUTASK_LIMIT,
                     "it needs all the memory of %s, which has clients or named buffers",
                     device->name);
}

/* A GPU in exclusive-process mode would refuse the job's process while another has it. A job with
 * named buffers starts none, since it joins its user's worker. */
static bool admits_process(const struct job *job, const struct device *device, struct error *why)
{
    if (!device->info->one_process)
        return true;

    bool is_taken =
        workers_use_device(device, job->record->spec->uses_named_buffers ? job->owner->user : NULL);
    for (const struct job *other = job->owner->queue->running; other; other = other->next)
        is_taken |= job_runs_on(other, device);
    return !is_taken || error_set(why, GPUTASK_LIMIT, "%s is in exclusive-process mode, and in use",
                                  device->name);
}

static bool fits_on(const struct job *job, struct device *device, struct error *why)
{
    struct reservation reservation = job_reservation(job, device, job_bytes_on(job, device));

    if (device->drained)
        return error_set(why, GPUTASK_LIMIT,
                         job->record->spec->uses_named_buffers &&
                                 group_has_buffers(group_find(device, job->owner->user))
                             ? "%s is drained, and the job needs the named buffers there"
                             : "%s is drained",
                         device->name);
    if (!job_may_retry(job, why) || !check_exclusive(job, device, why) ||
        !admits_process(job, device, why))
        return false;
    if (!ledger_fits(job->owner->queue->server, &reservation, why))
        return error_set(why, GPUTASK_LIMIT, "waiting for memory: %s", why->text);

    const struct job *blocking_job = fairness_blocking_job(job, device);
    return !blocking_job ||
           error_set(why, GPUTASK_LIMIT,
                     "the free memory of %s is kept for job %" PRIu64 ", which has waited longer",
                     device->name, blocking_job->record->id);
}

/* Chooses devices where the job fits now. Leaves `why` alone if it can use no device at all. */
static bool place(const struct job *job, struct device **devices, struct error *why)
{
    struct choice choice = {.job = job, .devices = devices};

    FOR_EACH_DEVICE (&job->owner->queue->server->devices, device)
        if (job_can_use(job, device) && fits_on(job, device, why))
            choice_offer(&choice, device);
    return choice_is_complete(&choice);
}

static bool may_start_job(const struct owner *owner)
{
    return owner->ready && !owner->user->lookup && owner->running < owner->user->limits.running &&
           loop_ms(owner->queue) >= owner->denied_until_ms;
}

/* A denied user's jobs stay queued, since the user database may only be unreachable. */
static bool is_still_allowed(struct owner *owner)
{
    const struct users *users = &owner->queue->server->users;
    struct error ignored;

    if (!users_refresh(users, owner->user))
        return false;

    bool allowed = users_allow(users, &owner->user->identity, &ignored);
    owner->denied_until_ms = allowed ? 0 : loop_ms(owner->queue) + DENIAL_MS;
    return allowed;
}

/* The owner's first job that waits only for other jobs to give back memory, or NULL. */
static struct job *first_short_of_memory(const struct owner *owner, struct device **devices)
{
    struct job *job = may_start_job(owner) ? owner->ready : NULL;
    struct error ignored;

    for (int i = 0; job && i < LOOK_AHEAD; job = job->next, i++)
        if ((i == 0 || !jobs_are_alike(job, job->prev)) && !place(job, devices, &ignored) &&
            fairness_can_ever_fit(job, devices))
            return job;
    return NULL;
}

static bool suits_any(const struct job *job, struct device *const *devices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (job_can_use(job, devices[i]))
            return true;
    return false;
}

static void count_overtakes(const struct job *starter, struct device *const *taken)
{
    const struct queue *queue = starter->owner->queue;
    struct device *devices[MAX_GPUS];

    for (size_t i = 0; i < queue->owners.count; i++) {
        struct job *job = first_short_of_memory(queue->owners.items[i], devices);

        /* Among one user's jobs, only a later one overtakes an earlier one. */
        if (job && suits_any(job, taken, starter->record->spec->gpus) &&
            (job->owner != starter->owner || job->record->id < starter->record->id))
            fairness_overtake(job);
    }
}

/* Returns whether the queue has changed. */
static bool try_to_start(struct job *job)
{
    struct device *devices[MAX_GPUS];
    struct error ignored;
    uint64_t bytes = UINT64_MAX;

    if (!place(job, devices, &ignored))
        return false;
    if (!inspect_monitor(job) || !is_still_allowed(job->owner))
        return true;
    job->start_order = ++job->owner->queue->last_order;
    count_overtakes(job, devices);
    for (size_t i = 0; i < job->record->spec->gpus; i++)
        bytes = MIN(bytes, job_bytes_on(job, devices[i]));
    job_start(job, devices, bytes);
    return true;
}

static bool start_one(struct queue *queue)
{
    fairness_review(queue);
    fairness_sort(queue);
    for (size_t i = 0; i < queue->owners.count; i++) {
        const struct owner *owner = queue->owners.items[i];

        if (owner->starved && may_start_job(owner) && try_to_start(owner->starved))
            return true;
    }
    for (size_t i = 0; i < queue->owners.count; i++) {
        struct job *job =
            may_start_job(queue->owners.items[i]) ? queue->owners.items[i]->ready : NULL;

        for (int seen = 0; job && seen < LOOK_AHEAD; job = job->next, seen++)
            if ((seen == 0 || !jobs_are_alike(job, job->prev)) && try_to_start(job))
                return true;
    }
    return false;
}

/* Marks devices where a job waits for memory, so that idle workers there exit and free theirs. */
static void mark_wanted(struct queue *queue)
{
    struct device *devices[MAX_GPUS];

    for (size_t i = 0; i < queue->owners.count; i++) {
        const struct job *job = first_short_of_memory(queue->owners.items[i], devices);

        for (size_t j = 0; job && j < job->record->spec->gpus; j++)
            devices[j]->wanted = true;
    }
}

void admission_review(struct queue *queue)
{
    struct server *server = queue->server;
    bool has_jobs = false, has_devices = false;

    if (!queue->may_admit || server->stopping)
        return;
    for (size_t i = 0; i < queue->owners.count; i++) {
        struct owner *owner = queue->owners.items[i];

        /* Check a denied user again even if no job fits, since no room is kept for them. */
        has_jobs |= may_start_job(owner) && (!owner->denied_until_ms || is_still_allowed(owner));
    }
    FOR_EACH_DEVICE (&server->devices, device) {
        has_devices |= !device->drained;
        device->wanted = false;
    }
    if (has_jobs && has_devices) {
        if (!nvml_is_fresh(queue->pool->nvml))
            return;
        while (start_one(queue))
            continue;
        mark_wanted(queue);
    }
    queue->may_admit = false;
}

static void explain_after(const struct job *job, struct error *reason)
{
    const Queue__Spec *spec = job->record->spec;
    const struct job *earlier = NULL;

    for (size_t i = spec->n_after; i-- > 0 && (!earlier || job_has_ended(earlier));)
        earlier = job_find(job->owner->queue, spec->after[i]);
    error_set(reason, GPUTASK_AGAIN, "waiting for job %" PRIu64, earlier ? earlier->record->id : 0);
    if (job->unmet > 1)
        error_set(reason, GPUTASK_AGAIN, "%s and %zu more", reason->text, job->unmet - 1);
}

void admission_explain(const struct job *job, struct error *reason)
{
    const struct owner *owner = job->owner;
    struct device *devices[MAX_GPUS];

    if (job->unmet > 0)
        explain_after(job, reason);
    else if (owner->denied_until_ms)
        error_set(reason, GPUTASK_DENIED, "its user is no longer allowed to use this daemon");
    else if (owner->running >= owner->user->limits.running)
        error_set(reason, GPUTASK_LIMIT, "its user is at the running limit of %" PRIu64 " job%s",
                  owner->user->limits.running, owner->user->limits.running == 1 ? "" : "s");
    else if (job_is_feasible(job, reason) && place(job, devices, reason))
        error_set(reason, GPUTASK_AGAIN, "waiting for its turn");
}
