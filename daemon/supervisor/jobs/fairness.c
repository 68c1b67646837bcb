/* Decides whose job goes first, and keeps small jobs from starving a large one.
 *
 * Smaller jobs may overtake a job that does not fit MAX_OVERTAKES times. It is then *starved*, and
 * room is kept for it: a later job starts only if both will fit once the jobs that were already
 * running have ended. Backfill by time is not possible, because jobs give no run time. */
#include <math.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum { MAX_OVERTAKES = 8 };

/* Past use fades to 1/e in this time. */
static const double decay_seconds = 3600;

void fairness_update_usage(struct owner *owner)
{
    uint64_t now = loop_ms(owner->queue);
    double kept = exp(-(double)(now - owner->usage_at_ms) / 1e3 / decay_seconds);

    owner->usage_s = owner->usage_s * kept + (double)owner->running * decay_seconds * (1 - kept);
    owner->usage_at_ms = now;
}

static int compare_owners(const void *left, const void *right)
{
    const struct owner *a = *(struct owner *const *)left, *b = *(struct owner *const *)right;
    double weight_a = a->user->limits.weight, weight_b = b->user->limits.weight;
    double difference = (double)a->running / weight_a - (double)b->running / weight_b;

    if (difference == 0)
        difference = a->usage_s / weight_a - b->usage_s / weight_b;
    return (difference > 0) - (difference < 0);
}

void fairness_sort(struct queue *queue)
{
    for (size_t i = 0; i < queue->owners.count; i++)
        fairness_update_usage(queue->owners.items[i]);
    qsort(queue->owners.items, queue->owners.count, sizeof *queue->owners.items, compare_owners);
}

static bool has_lasting_use(const struct device_user *accounts)
{
    const struct worker_group *group = group_find(accounts->device, accounts->user);

    return !accounts->reservations && (group_clients(group) > 0 || group_has_live_buffers(group));
}

/* What the job could have of the device if no job ran there. Programs outside, other clients and
 * named buffers may stay for ever. */
static uint64_t room_without_jobs(const struct job *job, const struct device *device)
{
    const struct server *server = job->owner->queue->server;
    uint64_t room = ledger_free(server, device);

    for (const struct device_user *accounts = device->accounts->users; accounts;
         accounts = accounts->next) {
        bool stays = has_lasting_use(accounts);
        bool is_drawn_on =
            accounts->user == job->owner->user && job->record->spec->uses_named_buffers;

        if (stays && job->record->spec->exclusive)
            return 0;
        if (!stays || is_drawn_on)
            room += ledger_used(server, accounts->user, device, MEMORY_DEVICE);
    }
    return room;
}

static bool can_ever_fit_on(const struct job *job, const struct device *device)
{
    const struct server *server = job->owner->queue->server;
    const struct user *user = job->owner->user;
    const struct device_user *own = device_user_find(device, user);
    uint64_t bytes = job_footprint_on(job, device);
    struct error ignored;

    if (device->drained || !job_may_retry(job, &ignored) || !job_can_use(job, device) ||
        bytes > room_without_jobs(job, device))
        return false;
    /* A job with a worker of its own must also fit in its user's limit, beside lasting use. */
    return job->record->spec->uses_named_buffers || !own || !has_lasting_use(own) ||
           bytes + ledger_used(server, user, device, MEMORY_DEVICE) <=
               ledger_most(server, user, device, MEMORY_DEVICE);
}

bool fairness_can_ever_fit(const struct job *job, struct device **devices)
{
    struct choice choice = {.job = job, .devices = devices};

    FOR_EACH_DEVICE (&job->owner->queue->server->devices, device)
        if (can_ever_fit_on(job, device))
            choice_offer(&choice, device);
    return choice_is_complete(&choice);
}

void fairness_overtake(struct job *job)
{
    struct owner *owner = job->owner;

    if (++job->overtaken >= MAX_OVERTAKES && !owner->starved &&
        fairness_can_ever_fit(job, owner->starved_on)) {
        owner->starved = job;
        owner->starved_since = ++owner->queue->last_order;
    }
}

void fairness_review(struct queue *queue)
{
    for (size_t i = 0; i < queue->owners.count; i++) {
        struct owner *owner = queue->owners.items[i];

        for (size_t j = 0; owner->starved && j < owner->starved->record->spec->gpus; j++)
            if (owner->denied_until_ms || !can_ever_fit_on(owner->starved, owner->starved_on[j]))
                owner->starved = NULL;
    }
}

/* No room is kept while the owner is at the running limit. The job stays marked as starved, or its
 * owner's later jobs could overtake it for ever. */
static bool keeps_room_on(const struct owner *owner, const struct device *device)
{
    if (owner->running >= owner->user->limits.running)
        return false;
    for (size_t i = 0; owner->starved && i < owner->starved->record->spec->gpus; i++)
        if (owner->starved_on[i] == device)
            return true;
    return false;
}

/* Whether the starved job will fit beside this one and all that have started since it starved. */
static bool leaves_room(const struct job *job, const struct owner *owner,
                        const struct device *device)
{
    const struct queue *queue = owner->queue;
    uint64_t needed = job_footprint_on(owner->starved, device);
    uint64_t by_all = job_footprint_on(job, device), by_owner = job->owner == owner ? by_all : 0;

    for (const struct job *other = queue->running; other; other = other->next) {
        if (other->start_order > owner->starved_since && job_runs_on(other, device)) {
            by_all += job_footprint_on(other, device);
            by_owner += other->owner == owner ? job_footprint_on(other, device) : 0;
        }
    }
    return !owner->starved->record->spec->exclusive &&
           needed + by_all <= room_without_jobs(owner->starved, device) &&
           needed + by_owner <= ledger_most(queue->server, owner->user, device, MEMORY_DEVICE);
}

const struct job *fairness_blocking_job(const struct job *job, const struct device *device)
{
    const struct queue *queue = job->owner->queue;
    /* A starved job yields only to those that starved before it. */
    uint64_t since = job->owner->starved == job ? job->owner->starved_since : UINT64_MAX;

    for (size_t i = 0; i < queue->owners.count; i++) {
        const struct owner *owner = queue->owners.items[i];

        if (keeps_room_on(owner, device) && owner->starved_since < since &&
            !leaves_room(job, owner, device))
            return owner->starved;
    }
    return NULL;
}
