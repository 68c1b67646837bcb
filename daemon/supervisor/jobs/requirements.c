/* Works out how much memory a job needs, which devices it can use, and which are best for it. */
#include <inttypes.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

static uint64_t most_on(const struct job *job, const struct device *device)
{
    return ledger_most(job->owner->queue->server, job->owner->user, device, MEMORY_DEVICE);
}

/* Named buffers and the user's other clients may stay for ever. So a job file that has its own
 * worker makes do with the rest of the user's limit, and does not wait for them. */
static uint64_t most_for_job_file(const struct job *job, const struct device *device)
{
    uint64_t most = most_on(job, device);
    uint64_t in_use = job->record->spec->uses_named_buffers
                          ? 0
                          : group_unreserved_bytes(group_find(device, job->owner->user));

    return most - MIN(most, in_use);
}

uint64_t job_bytes_on(const struct job *job, const struct device *device)
{
    const Queue__Spec *spec = job->record->spec;

    if (spec->exclusive)
        return MAX(spec->memory, ledger_limit(job->owner->queue->server, device));
    /* A job file can run in less than all its buffers need, by evicting those not in use. */
    return job_is_command(job)
               ? spec->memory
               : MAX(spec->least_memory, MIN(spec->memory, most_for_job_file(job, device)));
}

/* Adds a worker's context. If the user's limit has no room for it, the buffers get less, but never
 * less than the largest task needs. */
static uint64_t with_context(const struct job *job, const struct device *device, uint64_t bytes)
{
    uint64_t context = ledger_context(job->owner->queue->server, device);
    uint64_t least = MIN(most_on(job, device), job->record->spec->least_memory + context);

    return MAX(MAX(bytes, least), MIN(bytes + context, most_for_job_file(job, device)));
}

uint64_t job_footprint_on(const struct job *job, const struct device *device)
{
    uint64_t bytes = job_bytes_on(job, device);

    return job_is_command(job) ? bytes : with_context(job, device, bytes);
}

struct reservation job_reservation(const struct job *job, struct device *device, uint64_t bytes)
{
    const Queue__Job *record = job->record;
    bool is_shared = record->spec->uses_named_buffers;

    return (struct reservation){
        .job = record->id,
        .user = job->owner->user,
        .device = device,
        .bytes = job_is_command(job) || is_shared ? bytes : with_context(job, device, bytes),
        .is_command = job_is_command(job),
        .is_exclusive = record->spec->exclusive,
        .is_shared = is_shared,
        .pid = record->process ? (pid_t)record->process->pid : 0,
        .monitor = record->keeper ? (pid_t)record->keeper->pid : 0,
    };
}

/* A job that names no device never goes to the host while there are GPUs, or the reverse. */
static bool is_asked_for(const struct job *job, const struct device *device)
{
    const char *name = job->record->spec->device;
    const struct device *first = job->owner->queue->server->devices.served.items;

    return *name ? device_matches(device, name) : device_is_gpu(device) == device_is_gpu(first);
}

/* The device that has the user's named buffers, or where a running job may make some. NULL if the
 * job may go anywhere. */
static const struct device *home_of(const struct job *job)
{
    const struct queue *queue = job->owner->queue;
    const struct device *home = workers_home(queue->server, job->owner->user, "");
    bool has_buffers = home && group_has_buffers(group_find(home, job->owner->user));

    for (const struct job *other = queue->running; other && !has_buffers; other = other->next)
        if (other->owner == job->owner && other->record->spec->uses_named_buffers &&
            other->reservations.count > 0)
            home = other->reservations.items[0].device;
    return home && device_matches(home, job->record->spec->device) ? home : NULL;
}

static bool is_allowed(const struct job *job, const struct device *device, struct error *error)
{
    return devices_allow(&job->owner->queue->server->devices, device, job->record->spec->device,
                         !job_is_command(job), error);
}

bool job_can_use(const struct job *job, const struct device *device)
{
    const struct device *home = job->record->spec->uses_named_buffers ? home_of(job) : NULL;
    struct error ignored;

    return (home ? device == home : is_asked_for(job, device)) &&
           is_allowed(job, device, &ignored) && job_bytes_on(job, device) <= most_on(job, device);
}

bool job_is_feasible(const struct job *job, struct error *error)
{
    const Queue__Spec *spec = job->record->spec;
    const struct devices *devices = &job->owner->queue->server->devices;
    const struct device *too_small = NULL;
    bool is_refused = false;
    uint32_t count = 0;

    if (!devices_find(devices, spec->device, error))
        return false;
    FOR_EACH_DEVICE (devices, device) {
        if (job_can_use(job, device))
            count++;
        else if (is_asked_for(job, device) && !is_allowed(job, device, error))
            is_refused = true;
        else if (is_asked_for(job, device))
            too_small = device;
    }
    if (count >= spec->gpus)
        return true;
    if (!too_small && is_refused)
        return false;
    if (!too_small)
        return error_set(error, GPUTASK_LIMIT,
                         "the job can never start: it asks for %u devices, and there %s %u",
                         spec->gpus, count == 1 ? "is" : "are", count);
    return error_set(error, GPUTASK_LIMIT,
                     "the job can never start: %s %s, past your memory limit of %s on %s",
                     spec->exclusive       ? "it asks for a whole device of"
                     : job_is_command(job) ? "it asks for"
                                           : "the buffers of one of its tasks take",
                     size_describe(job_bytes_on(job, too_small)).text,
                     size_describe(most_on(job, too_small)).text, too_small->name);
}

static bool fits_beside(const struct job *job, const struct job *outer)
{
    uint32_t count = 0;

    FOR_EACH_DEVICE (&job->owner->queue->server->devices, device)
        count += job_can_use(job, device) &&
                 (!job_runs_on(outer, device) ||
                  job_bytes_on(job, device) + outer->record->reserved <= most_on(job, device));
    return count >= job->record->spec->gpus && job->owner->user->limits.running > 1;
}

uint64_t job_blocked_by_waiter(const struct job *job, pid_t waiter)
{
    const struct owner *owner = job->owner;
    const struct reservation *outer =
        reservation_of_client(owner->queue->server, owner->user, waiter);

    return outer && !fits_beside(job, job_find(owner->queue, outer->job)) ? outer->job : 0;
}

bool jobs_are_alike(const struct job *a, const struct job *b)
{
    const Queue__Spec *x = a->record->spec, *y = b->record->spec;
    const struct owner *owner = a->owner;

    return a->list == &owner->ready && b->list == a->list && owner->starved != a &&
           owner->starved != b && x->kind == y->kind && x->memory == y->memory &&
           x->least_memory == y->least_memory && x->gpus == y->gpus &&
           x->exclusive == y->exclusive && x->uses_named_buffers == y->uses_named_buffers &&
           strcmp(x->device, y->device) == 0;
}

bool job_runs_on(const struct job *job, const struct device *device)
{
    for (size_t i = 0; i < job->reservations.count; i++)
        if (job->reservations.items[i].device == device)
            return true;
    return false;
}

static size_t jobs_on(const struct queue *queue, const struct device *device)
{
    size_t count = 0;

    for (const struct job *job = queue->running; job; job = job->next)
        count += job_runs_on(job, device);
    return count;
}

/* A command's programs may open named buffers, and can do so only on the command's device. */
static bool has_buffers_for(const struct job *job, const struct device *device)
{
    return job_is_command(job) && group_has_buffers(group_find(device, job->owner->user));
}

static bool is_better(const struct job *job, const struct device *a, const struct device *b)
{
    const struct queue *queue = job->owner->queue;
    size_t on_a = jobs_on(queue, a), on_b = jobs_on(queue, b);

    if (on_a != on_b)
        return on_a < on_b;
    if (has_buffers_for(job, a) != has_buffers_for(job, b))
        return has_buffers_for(job, a);
    return ledger_free(queue->server, a) > ledger_free(queue->server, b);
}

bool choice_is_complete(const struct choice *choice)
{
    return choice->count == choice->job->record->spec->gpus;
}

void choice_offer(struct choice *choice, struct device *device)
{
    struct device **worst = choice->devices;

    if (!choice_is_complete(choice)) {
        choice->devices[choice->count++] = device;
        return;
    }
    for (size_t i = 1; i < choice->count; i++)
        if (!is_better(choice->job, choice->devices[i], *worst))
            worst = &choice->devices[i];
    if (is_better(choice->job, device, *worst))
        *worst = device;
}
