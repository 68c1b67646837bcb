#include "daemon/supervisor/placement.h"

#include <inttypes.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/jobs/queue.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/worker.h"
#include "proto/process.h"

enum {
    /* An H200 has hardware queues for 36 workers, and other users need theirs. */
    MAX_ISOLATED = 24,
    LIMIT_WAIT_MS = 200,
    MAX_ANCESTORS = 64, /* Between a client and the job that it belongs to. */
};

/* A step that fails sets `wait_list` if it is worth trying again there. */
struct attempt {
    struct supervisor *supervisor;
    struct connection *connection;
    bool may_wait;
    struct wait_list *wait_list;
    struct error error;
    /* Of the job that the client belongs to, or NULL. Once a device is chosen, it is the one there.
     */
    struct reservation *job;
};

static bool is_within_client_limit(struct attempt *attempt)
{
    const struct supervisor *supervisor = attempt->supervisor;
    const struct user *user = attempt->connection->user;
    uint64_t clients = 0;

    for (const struct worker *worker = supervisor->workers; worker; worker = worker->later)
        if (worker->tenant->user == user)
            clients += worker_clients(worker);
    if (clients < user->limits.clients)
        return true;
    attempt->wait_list = &attempt->supervisor->placement.at_limit;
    return error_set(&attempt->error, GPUTASK_LIMIT,
                     "user %s has a clients limit of %" PRIu64 ", has %" PRIu64
                     " connected, and asks for one more",
                     user->name, user->limits.clients, clients);
}

static bool is_within_isolated_limit(struct attempt *attempt, const struct device *device)
{
    const struct user *user = attempt->connection->user;
    const struct tenant *tenant = tenant_find(device, user);
    int isolated = 0;

    if (!tenant || !attempt->connection->hello.isolated)
        return true;
    for (const struct worker *worker = tenant->workers; worker; worker = worker->next)
        isolated += worker->isolated;
    if (isolated < MAX_ISOLATED)
        return true;
    attempt->wait_list = &attempt->supervisor->placement.at_limit;
    return error_set(&attempt->error, GPUTASK_LIMIT,
                     "user %s is at the limit of %d isolated workers on %s", user->name,
                     MAX_ISOLATED, device->name);
}

/* 2 for named buffers, 1 for clients. */
static int affinity(const struct device *device, const struct user *user)
{
    const struct tenant *tenant = tenant_find(device, user);
    const struct worker *worker = tenant ? tenant_shared_worker(tenant) : NULL;

    if (tenant && tenant_has_buffers(tenant))
        return 2;
    return worker && worker_clients(worker) > 0;
}

static struct device *home_among(const struct supervisor *supervisor, const struct user *user,
                                 const char *name)
{
    struct device *home = NULL;

    FOR_EACH_DEVICE (&supervisor->devices, device)
        if (device_matches(device, name) &&
            affinity(device, user) > (home ? affinity(home, user) : 0))
            home = device;
    return home;
}

struct device *placement_home(const struct supervisor *supervisor, const struct user *user)
{
    return home_among(supervisor, user, "");
}

/* The user's first reservation on any device; with a `pid`, the first that covers that process. */
static struct reservation *find_reservation(const struct supervisor *supervisor,
                                            const struct user *user, pid_t pid)
{
    struct reservation *reservation;

    FOR_EACH_DEVICE (&supervisor->devices, device) {
        const struct tenant *tenant = tenant_find(device, user);

        DL_FOREACH (tenant ? tenant->reservations : NULL, reservation)
            if (pid == 0 || reservation_covers(reservation, pid))
                return reservation;
    }
    return NULL;
}

struct reservation *placement_job_of(const struct supervisor *supervisor, const struct user *user,
                                     pid_t pid)
{
    if (!find_reservation(supervisor, user, 0))
        return NULL;
    for (int i = 0; i < MAX_ANCESTORS && pid > 0; i++, pid = process_parent(pid)) {
        struct reservation *reservation = find_reservation(supervisor, user, pid);

        if (reservation)
            return reservation;
    }
    return NULL;
}

/* Commands lend their reservations to the shared worker only for as long as it has clients. */
static void unshare_reservations(const struct supervisor *supervisor, const struct user *user)
{
    struct reservation *reservation;

    FOR_EACH_DEVICE (&supervisor->devices, device) {
        const struct tenant *tenant = tenant_find(device, user);
        const struct worker *worker = tenant ? tenant_shared_worker(tenant) : NULL;

        if (!tenant || (worker && worker_clients(worker) > 0))
            continue;
        DL_FOREACH (tenant->reservations, reservation) {
            if (reservation->is_command && reservation->is_shared) {
                reservation->is_shared = false;
                ledger_reclaim(tenant);
            }
        }
    }
}

/* For a client that belongs to no job there. */
static bool is_open_to(struct attempt *attempt, const struct device *device)
{
    const struct tenant *tenant = tenant_find(device, attempt->connection->user);
    const struct reservation *first = tenant ? tenant->reservations : NULL;

    if (!devices_allow(&attempt->supervisor->devices, device, attempt->connection->hello.device,
                       true, &attempt->error))
        return false;
    if (queue_is_rescuer(attempt->supervisor->queue, attempt->connection, device))
        return true;
    /* The ledger alone would let the client use what that job has lent to the shared worker. */
    if (first && first->is_exclusive && first->is_shared)
        return error_set(&attempt->error, GPUTASK_NO_MEMORY,
                         "all the memory of %s belongs to job %" PRIu64, device->name, first->job);
    return !device->drained ||
           error_set(&attempt->error, GPUTASK_LIMIT,
                     "%s is draining: an administrator has stopped new work there", device->name);
}

/* The room that the user would have. A worker that is already there saves a context, and its start
 * is worth as much again. Each other worker counts a little against it, which settles a tie. */
static int64_t score_of(const struct attempt *attempt, const struct device *device)
{
    const struct supervisor *supervisor = attempt->supervisor;
    int64_t score = (int64_t)ledger_free(supervisor, device);

    for (const struct worker *worker = supervisor->workers; worker; worker = worker->later) {
        if (worker->tenant->device != device)
            continue;
        if (worker->tenant->user == attempt->connection->user && worker_is_idle(worker) &&
            !attempt->connection->hello.isolated)
            score += 2 * (int64_t)worker->context + 1;
        else
            score--;
    }
    return score;
}

/* Among those of the first one's kind: the host's memory is no reason to prefer it to a GPU. */
static struct device *best_device(struct attempt *attempt, const struct device *first)
{
    struct supervisor *supervisor = attempt->supervisor;
    struct device *best = NULL;

    FOR_EACH_DEVICE (&supervisor->devices, device) {
        if (!device_matches(device, attempt->connection->hello.device) ||
            device_is_gpu(device) != device_is_gpu(first) || !is_open_to(attempt, device) ||
            !is_within_isolated_limit(attempt, device))
            continue;
        if (best && attempt->may_wait && !nvml_is_fresh(&supervisor->nvml)) {
            attempt->wait_list = &supervisor->placement.awaiting_memory;
            return NULL;
        }
        if (!best || score_of(attempt, device) > score_of(attempt, best))
            best = device;
    }
    return best;
}

/* Of the job's devices that the client asks for, the one that its user has most ties to. */
static struct device *choose_job_device(struct attempt *attempt)
{
    const struct reservation *job = attempt->job;
    const char *name = attempt->connection->hello.device;
    struct reservation *best = NULL, *reservation;

    FOR_EACH_DEVICE (&attempt->supervisor->devices, device) {
        const struct tenant *tenant = tenant_find(device, job->user);

        DL_SEARCH_SCALAR(tenant ? tenant->reservations : NULL, reservation, job, job->job);
        if (reservation && device_matches(device, name) &&
            (!best || affinity(device, job->user) > affinity(best->device, job->user)))
            best = reservation;
    }
    if (!best) {
        error_set(&attempt->error, GPUTASK_UNAVAILABLE,
                  "this program runs in job %" PRIu64 ", which was given %s and not %s; name no "
                  "device here, and choose it with `gputask exec --device`",
                  job->job, job->device->name, name);
        return NULL;
    }
    attempt->job = best;
    return is_within_isolated_limit(attempt, best->device) ? best->device : NULL;
}

/* A job's client may still ask for the CPU beside its GPUs, and `gputask buffers` goes to the named
 * buffers wherever they are. */
static bool leaves_job(const struct attempt *attempt, const struct device *first,
                       const struct device *home)
{
    const struct device *own = attempt->job->device;

    return (device_is_gpu(first) != device_is_gpu(own) &&
            !device_matches(own, attempt->connection->hello.device)) ||
           (home && home != own &&
            queue_is_rescuer(attempt->supervisor->queue, attempt->connection, home));
}

static struct device *choose_device(struct attempt *attempt)
{
    const struct supervisor *supervisor = attempt->supervisor;
    const struct user *user = attempt->connection->user;
    const Wire__Hello *hello = &attempt->connection->hello;
    const struct device *first = devices_find(&supervisor->devices, hello->device, &attempt->error);
    struct device *home = hello->isolated ? NULL : home_among(supervisor, user, hello->device);

    if (!first)
        return NULL;
    if (attempt->job && !leaves_job(attempt, first, home))
        return choose_job_device(attempt);
    attempt->job = NULL;
    if (home && is_open_to(attempt, home))
        return home;
    /* Elsewhere its named buffers would seem to be gone. */
    return home && affinity(home, user) == 2 ? NULL : best_device(attempt, first);
}

static struct worker *choose_worker(struct attempt *attempt, struct tenant *tenant)
{
    struct supervisor *supervisor = attempt->supervisor;
    bool isolated = attempt->connection->hello.isolated;
    struct worker *worker = isolated ? NULL : tenant_shared_worker(tenant);
    struct memory_request context = {MEMORY_DEVICE, ledger_context(supervisor, tenant->device), 0};

    if (worker)
        return worker;
    if (ledger_room(supervisor, tenant, attempt->job, context, &attempt->error) >= context.bytes) {
        /* A new worker gets the groups that its user has now. */
        if (users_refresh(&supervisor->users, tenant->user))
            return worker_start(supervisor, tenant, isolated, &attempt->error);
        attempt->wait_list = &supervisor->awaiting_lookup;
        return NULL;
    }

    error_set(&attempt->error, GPUTASK_NO_MEMORY, "no room for a worker's context: %s",
              attempt->error.text);
    if (!nvml_is_fresh(&supervisor->nvml) || ledger_make_room(supervisor, tenant, context))
        attempt->wait_list = &supervisor->placement.awaiting_memory;
    return NULL;
}

/* Has the worker draw on the reservation of a new client's job, which may be NULL. */
static void charge_to(struct reservation *job, struct worker *worker)
{
    bool is_command = job && job->is_command;

    worker->serves_only_commands =
        is_command && (worker->serves_only_commands || worker_clients(worker) == 0);
    if (worker->isolated) {
        worker->reservation = job;
    } else if (is_command) {
        job->is_shared = true;
        ledger_reclaim(worker->tenant); /* Its grant may be larger than the reservation. */
    }
}

/* A queued job's time was checked when it was submitted. If the limit has been lowered since, the
 * job runs until then. */
static bool is_within_time_limit(struct attempt *attempt)
{
    const struct connection *connection = attempt->connection;

    return !connection->hello.job || (attempt->job && !attempt->job->is_command) ||
           users_allow_time(connection->user, connection->hello.time_limit_ms, &attempt->error);
}

static void place(struct supervisor *supervisor, struct connection *connection, bool may_wait)
{
    struct reservation *job = placement_job_of(supervisor, connection->user, connection->pid);
    struct attempt attempt = {supervisor, connection, may_wait, NULL, {0}, job};

    /* So a queued job's fault, or its cancellation in mid-kernel, ends no other work. */
    if (job && !job->is_command && !job->is_shared)
        connection->hello.isolated = true;
    unshare_reservations(supervisor, connection->user);

    struct device *device = is_within_time_limit(&attempt) && is_within_client_limit(&attempt)
                                ? choose_device(&attempt)
                                : NULL;
    struct worker *worker =
        device ? choose_worker(&attempt, tenant_get(device, connection->user)) : NULL;

    if (worker) {
        charge_to(attempt.job, worker);
        connection_wait(connection, &worker->waiting);
    } else if (attempt.wait_list == &supervisor->awaiting_lookup) {
        connection_wait(connection, attempt.wait_list);
    } else if (!attempt.wait_list || !may_wait) {
        connection_refuse(connection, &attempt.error);
    } else if (connection->wait_list != attempt.wait_list &&
               connection->wait_list != &supervisor->placement.awaiting_memory) {
        connection_wait(connection, attempt.wait_list);
    }
}

static void on_timeout(struct connection *connection)
{
    place(connection->poll.loop->data, connection, false);
}

void placement_init(struct placement *placement)
{
    *placement = (struct placement){
        .at_limit = {.timeout_ms = LIMIT_WAIT_MS, .timed_out = on_timeout},
        .awaiting_memory = {.timeout_ms = MEMORY_WAIT_MS, .timed_out = on_timeout},
    };
}

void placement_admit(struct supervisor *supervisor, struct connection *connection)
{
    place(supervisor, connection, true);
}

void placement_review(struct supervisor *supervisor)
{
    struct connection *connection, *next;

    DL_FOREACH_SAFE (supervisor->placement.awaiting_memory.first, connection, next)
        place(supervisor, connection, true);
    DL_FOREACH_SAFE (supervisor->placement.at_limit.first, connection, next)
        place(supervisor, connection, true);
}
