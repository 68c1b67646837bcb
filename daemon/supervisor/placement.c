/* A client inside a job goes to that job's device. Any other goes to where its user has named
 * buffers or clients, or else to the device with most room. If a limit stands in the way that may
 * lift in a moment, the client waits in a list, and place() runs again at each review. */
#include "daemon/supervisor/placement.h"

#include <inttypes.h>
#include <utlist.h>

#include "common/util.h"

enum {
    /* An H200 has hardware queues for 36 workers, and other users need theirs. */
    MAX_ISOLATED = 24,
    LIMIT_WAIT_MS = 200,
};

/* A step that fails sets `wait_list` if it is worth trying again there. */
struct attempt {
    struct placement *placement;
    struct connection *connection;
    bool may_wait;
    struct wait_list *wait_list;
    struct error error;
    /* The reservation of the client's job, or NULL. Later, that job's one on the chosen device. */
    struct reservation *job;
};

static bool is_within_client_limit(struct attempt *attempt)
{
    const struct placement *placement = attempt->placement;
    const struct user *user = attempt->connection->user;
    uint64_t clients = 0;

    for (const struct worker *worker = placement->pool->workers; worker; worker = worker->later)
        if (worker->group->user == user)
            clients += worker_clients(worker);
    if (clients < user->limits.clients)
        return true;
    attempt->wait_list = &attempt->placement->at_limit;
    return error_set(&attempt->error, GPUTASK_LIMIT,
                     "user %s has a clients limit of %" PRIu64 ", has %" PRIu64
                     " connected, and asks for one more",
                     user->name, user->limits.clients, clients);
}

static bool may_add_isolated(const struct worker_group *group)
{
    int isolated = 0;

    for (const struct worker *worker = group ? group->workers : NULL; worker; worker = worker->next)
        isolated += worker->meter.isolated;
    return isolated < MAX_ISOLATED;
}

static bool is_within_isolated_limit(struct attempt *attempt, const struct device *device)
{
    const struct user *user = attempt->connection->user;

    if (!attempt->connection->hello.isolated || may_add_isolated(group_find(device, user)))
        return true;
    attempt->wait_list = &attempt->placement->at_limit;
    return error_set(&attempt->error, GPUTASK_LIMIT,
                     "user %s is at the limit of %d isolated workers on %s", user->name,
                     MAX_ISOLATED, device->name);
}

/* Commands share their reservations with the shared worker only while it has clients. */
static void unshare_reservations(const struct server *server, const struct user *user)
{
    struct reservation *reservation;

    FOR_EACH_DEVICE (&server->devices, device) {
        const struct device_user *accounts = device_user_find(device, user);
        const struct worker *worker = group_shared_worker(group_find(device, user));

        if (!accounts || (worker && worker_clients(worker) > 0))
            continue;
        DL_FOREACH (accounts->reservations, reservation) {
            if (reservation->is_command && reservation->is_shared) {
                reservation->is_shared = false;
                ledger_reclaim(accounts);
            }
        }
    }
}

/* Whether the device takes a client that belongs to no job there. */
static bool is_open_to(struct attempt *attempt, const struct device *device)
{
    const struct device_user *accounts = device_user_find(device, attempt->connection->user);
    const struct reservation *first = accounts ? accounts->reservations : NULL;

    if (!devices_allow(&attempt->placement->server->devices, device,
                       attempt->connection->hello.device, true, &attempt->error))
        return false;
    if (queue_is_rescuer(attempt->placement->queue, attempt->connection, device))
        return true;
    /* The ledger alone would let the client use that job's shared reservation. */
    if (first && first->is_exclusive && first->is_shared)
        return error_set(&attempt->error, GPUTASK_NO_MEMORY,
                         "all the memory of %s belongs to job %" PRIu64, device->name, first->job);
    return !device->drained ||
           error_set(&attempt->error, GPUTASK_LIMIT,
                     "%s is drained: an administrator has stopped new work there", device->name);
}

/* Scores a device by the room that the user would have. An idle worker of theirs saves a context,
 * and saves a start, which counts as much again. Each other worker costs a point, to break ties. */
static int64_t score_of(const struct attempt *attempt, const struct device *device)
{
    const struct placement *placement = attempt->placement;
    int64_t score = (int64_t)ledger_free(placement->server, device);

    for (const struct worker *worker = placement->pool->workers; worker; worker = worker->later) {
        if (worker->group->device != device)
            continue;
        if (worker->group->user == attempt->connection->user && worker_is_idle(worker) &&
            !attempt->connection->hello.isolated)
            score += 2 * (int64_t)worker->meter.context + 1;
        else
            score--;
    }
    return score;
}

/* Considers only devices of the same kind as `first`, so that a large host never beats a GPU. */
static struct device *best_device(struct attempt *attempt, const struct device *first)
{
    struct placement *placement = attempt->placement;
    struct device *best = NULL;

    FOR_EACH_DEVICE (&placement->server->devices, device) {
        if (!device_matches(device, attempt->connection->hello.device) ||
            device_is_gpu(device) != device_is_gpu(first) || !is_open_to(attempt, device) ||
            !is_within_isolated_limit(attempt, device))
            continue;
        if (best && attempt->may_wait && !nvml_is_fresh(placement->pool->nvml)) {
            attempt->wait_list = &placement->awaiting_memory;
            return NULL;
        }
        if (!best || score_of(attempt, device) > score_of(attempt, best))
            best = device;
    }
    return best;
}

/* Of the job's devices that match the request, the one for which the user has most affinity. */
static struct device *choose_job_device(struct attempt *attempt)
{
    const struct reservation *job = attempt->job;
    const char *name = attempt->connection->hello.device;
    struct reservation *best = NULL, *reservation;

    FOR_EACH_DEVICE (&attempt->placement->server->devices, device) {
        const struct device_user *accounts = device_user_find(device, job->user);

        DL_SEARCH_SCALAR(accounts ? accounts->reservations : NULL, reservation, job, job->job);
        if (reservation && device_matches(device, name) &&
            (!best || group_affinity(group_find(device, job->user)) >
                          group_affinity(group_find(best->device, job->user))))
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

/* Whether the client goes to a device outside its job. It may ask for the host beside its GPUs, and
 * `gputask buffers` goes to the named buffers wherever they are. */
static bool leaves_job(const struct attempt *attempt, const struct device *first,
                       const struct device *home)
{
    const struct device *own = attempt->job->device;

    return (device_is_gpu(first) != device_is_gpu(own) &&
            !device_matches(own, attempt->connection->hello.device)) ||
           (home && home != own &&
            queue_is_rescuer(attempt->placement->queue, attempt->connection, home));
}

/* Adds to a refusal why no other device was tried, if the client could have had another. */
static void explain_home(struct attempt *attempt, const struct device *home)
{
    FOR_EACH_DEVICE (&attempt->placement->server->devices, device) {
        if (device != home && device_matches(device, attempt->connection->hello.device)) {
            error_set(&attempt->error, attempt->error.status,
                      "%s. It was chosen because your named buffers are there: ask for another "
                      "device by name, or move them with `gputask buffers get`, `rm` and `put`",
                      attempt->error.text);
            return;
        }
    }
}

static struct device *choose_device(struct attempt *attempt)
{
    const struct placement *placement = attempt->placement;
    const struct user *user = attempt->connection->user;
    const Wire__Hello *hello = &attempt->connection->hello;
    const struct device *first =
        devices_find(&placement->server->devices, hello->device, &attempt->error);
    struct device *home =
        hello->isolated ? NULL : workers_home(placement->server, user, hello->device);

    if (!first)
        return NULL;
    if (attempt->job && !leaves_job(attempt, first, home))
        return choose_job_device(attempt);
    attempt->job = NULL;
    if (home && is_open_to(attempt, home))
        return home;
    if (!home || group_affinity(group_find(home, user)) != AFFINITY_BUFFERS)
        return best_device(attempt, first);
    /* Refuse, since on another device the user's named buffers would seem to be gone. */
    explain_home(attempt, home);
    return NULL;
}

static struct worker *start_worker(struct attempt *attempt, struct worker_group *group,
                                   bool isolated)
{
    struct placement *placement = attempt->placement;
    struct memory_request context = {MEMORY_DEVICE,
                                     ledger_context(placement->server, group->device), 0};

    if (ledger_room(placement->server, group->accounts, attempt->job, context, &attempt->error) >=
        context.bytes) {
        /* A new worker gets the groups that its user has now. */
        if (users_refresh(&placement->server->users, group->user))
            return worker_start(group, isolated, &attempt->error);
        attempt->wait_list = placement->awaiting_lookup;
        return NULL;
    }

    error_set(&attempt->error, GPUTASK_NO_MEMORY, "no room for a worker's context: %s",
              attempt->error.text);
    if (!nvml_is_fresh(placement->pool->nvml) || workers_make_room(group, context))
        attempt->wait_list = &placement->awaiting_memory;
    return NULL;
}

/* The worker that the programs of the client's command have to themselves, so that a fault ends no
 * other work. NULL if there can be none, or none yet. */
static struct worker *choose_command_worker(struct attempt *attempt, struct worker_group *group)
{
    struct worker *worker = group_command_worker(group, attempt->job);

    if (worker || group->device->info->one_process || !may_add_isolated(group))
        return worker;
    worker = start_worker(attempt, group, true);
    if (worker)
        worker->is_for_command = true;
    return worker;
}

static struct worker *choose_worker(struct attempt *attempt, struct worker_group *group)
{
    const Wire__Hello *hello = &attempt->connection->hello;
    struct worker *worker;

    if (hello->isolated)
        return start_worker(attempt, group, true);
    if (attempt->job && attempt->job->is_command && !hello->shared) {
        worker = choose_command_worker(attempt, group);
        /* The command is running, and can no longer be held back. If it can have no worker of its
         * own, sharing one is better than failing. */
        if (worker || (attempt->wait_list && attempt->may_wait) ||
            attempt->wait_list == attempt->placement->awaiting_lookup)
            return worker;
    }
    worker = group_shared_worker(group);
    return worker ? worker : start_worker(attempt, group, false);
}

/* Lets the worker draw on the reservation of a new client's job. `job` may be NULL. */
static void charge_to(struct reservation *job, struct worker *worker)
{
    bool is_command = job && job->is_command;

    worker->serves_only_commands =
        is_command && (worker->serves_only_commands || worker_clients(worker) == 0);
    if (worker->meter.isolated) {
        worker->meter.reservation = job;
    } else if (is_command) {
        job->is_shared = true;
        ledger_reclaim(worker->meter.owner); /* Its grant may be larger than the reservation. */
    }
}

/* A queued job's timeout was checked at submission. If the limit has been lowered since, the job is
 * not refused, but runs until the new limit. */
static bool is_within_time_limit(struct attempt *attempt)
{
    const struct connection *connection = attempt->connection;

    return !connection->hello.job || (attempt->job && !attempt->job->is_command) ||
           users_allow_time(connection->user, connection->hello.time_limit_ms, &attempt->error);
}

static void place(struct placement *placement, struct connection *connection, bool may_wait)
{
    struct reservation *job =
        reservation_of_client(placement->server, connection->user, connection->pid);
    struct attempt attempt = {placement, connection, may_wait, NULL, {0}, job};

    /* Isolate a queued job file, so that its fault or cancellation ends no other work. */
    if (job && !job->is_command && !job->is_shared)
        connection->hello.isolated = true;
    unshare_reservations(placement->server, connection->user);

    struct device *device = is_within_time_limit(&attempt) && is_within_client_limit(&attempt)
                                ? choose_device(&attempt)
                                : NULL;
    struct worker *worker =
        device ? choose_worker(&attempt, group_get(placement->pool, device, connection->user))
               : NULL;

    if (worker) {
        charge_to(attempt.job, worker);
        connection_wait(connection, &worker->waiting);
    } else if (attempt.wait_list == placement->awaiting_lookup) {
        connection_wait(connection, placement->awaiting_lookup);
    } else if (!attempt.wait_list || !may_wait) {
        connection_refuse(connection, &attempt.error);
    } else if (connection->wait_list != attempt.wait_list &&
               connection->wait_list != &placement->awaiting_memory) {
        connection_wait(connection, attempt.wait_list);
    }
}

static void on_timeout(struct connection *connection)
{
    place(connection->context, connection, false);
}

void placement_init(struct placement *placement, struct worker_pool *pool, struct queue *queue,
                    struct wait_list *awaiting_lookup)
{
    *placement = (struct placement){
        .server = pool->server,
        .pool = pool,
        .queue = queue,
        .awaiting_lookup = awaiting_lookup,
        .at_limit = {.timeout_ms = LIMIT_WAIT_MS, .timed_out = on_timeout},
        .awaiting_memory = {.timeout_ms = MEMORY_WAIT_MS, .timed_out = on_timeout},
    };
}

void placement_admit(struct placement *placement, struct connection *connection)
{
    connection->context = placement;
    place(placement, connection, true);
}

void placement_review(struct placement *placement)
{
    struct connection *connection, *next;

    DL_FOREACH_SAFE (placement->awaiting_memory.first, connection, next)
        place(placement, connection, true);
    DL_FOREACH_SAFE (placement->at_limit.first, connection, next)
        place(placement, connection, true);
}
