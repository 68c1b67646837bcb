#include "daemon/supervisor/accounting/ledger.h"

#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/worker.h"

/* Of a GPU that others fill, this part is left for modules and the libraries' own allocations. */
enum { HEADROOM_DIVISOR = 128 };

static const struct amount default_host_memory = {.percent = 75};

/* Whether the unused part of a grant counts. */
enum view { GRANTED, IN_USE };

/* One tenant's. */
struct charges {
    uint64_t workers; /* Those that serve no job alone, and named buffers. */
    /* Reserved for those workers to draw on, by job files and by commands. */
    uint64_t jobs, commands;
    uint64_t unshared; /* What jobs have to themselves. */
    uint64_t unused;   /* The part of that which the workers of job files have yet to take. */
};

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static uint64_t worker_charge(const struct worker *worker, enum memory_kind kind, enum view view)
{
    bool has_spare = view == IN_USE && worker->phase == WORKER_SERVING;

    return minus(worker->granted[kind], has_spare ? worker->account->spare[kind] : 0) +
           (kind == MEMORY_DEVICE ? worker->context : 0);
}

/* By the job's own processes and workers. */
static uint64_t taken_from(const struct reservation *reservation, const struct tenant *tenant,
                           enum view view)
{
    const struct worker *worker;
    uint64_t taken = reservation->used;

    DL_FOREACH (tenant->workers, worker)
        if (worker->reservation == reservation)
            taken += worker_charge(worker, MEMORY_DEVICE, view);
    return taken;
}

static void add_reservation(struct charges *charges, const struct reservation *reservation,
                            uint64_t taken)
{
    /* The bound keeps the sums from wrapping. So much is refused all the same. */
    uint64_t left = minus(MIN(reservation->bytes, INT64_MAX), taken);

    charges->unshared += taken;
    if (reservation->is_shared) {
        *(reservation->is_command ? &charges->commands : &charges->jobs) += left;
    } else {
        charges->unshared += left;
        charges->unused += reservation->is_command ? 0 : left;
    }
}

static struct charges charges_of(const struct tenant *tenant, enum memory_kind kind, enum view view)
{
    struct charges charges = {0};
    const struct reservation *reservation;
    const struct worker *worker;

    if (!tenant)
        return charges;
    DL_FOREACH (tenant->workers, worker)
        if (kind == MEMORY_HOST || !worker->reservation)
            charges.workers += worker_charge(worker, kind, view);
    if (kind == MEMORY_HOST)
        return charges;

    charges.workers += tenant->registry.charged;
    DL_FOREACH (tenant->reservations, reservation)
        add_reservation(&charges, reservation, taken_from(reservation, tenant, view));
    return charges;
}

uint64_t ledger_context(const struct supervisor *supervisor, const struct device *device)
{
    struct amount set = supervisor->config.context_memory;

    return device_is_gpu(device) && (set.bytes || set.percent > 0)
               ? amount_of(set, device->info->memory_total)
               : device->info->context_bytes;
}

uint64_t ledger_limit(const struct supervisor *supervisor, const struct device *device)
{
    uint64_t total = device->info->memory_total;
    return MIN(total, amount_of(supervisor->config.device_memory, total));
}

static uint64_t user_limit(const struct supervisor *supervisor, const struct user *user,
                           const struct device *device, enum memory_kind kind)
{
    if (kind == MEMORY_HOST)
        return amount_of(user->limits.host_memory, supervisor->devices.found->host->memory_total);
    return amount_of(user->limits.memory, device->info->memory_total);
}

/* For all users together. The default gives way to a user whose own limit was set higher. */
static uint64_t host_limit(const struct supervisor *supervisor, const struct user *user)
{
    uint64_t machine = supervisor->devices.found->host->memory_total;
    struct amount set = supervisor->config.host_memory;

    if (set.bytes || set.percent > 0)
        return amount_of(set, machine);
    return MAX(amount_of(default_host_memory, machine),
               user_limit(supervisor, user, NULL, MEMORY_HOST));
}

uint64_t ledger_most(const struct supervisor *supervisor, const struct user *user,
                     const struct device *device, enum memory_kind kind)
{
    uint64_t limit = user_limit(supervisor, user, device, kind);
    return MIN(limit, kind == MEMORY_HOST ? host_limit(supervisor, user)
                                          : ledger_limit(supervisor, device));
}

/* What may be handed out now. */
static uint64_t ceiling(const struct supervisor *supervisor, const struct device *device)
{
    uint64_t total = device->info->memory_total, limit = ledger_limit(supervisor, device);
    uint64_t headroom = total / HEADROOM_DIVISOR;

    /* Less than that is the error of our own estimates. */
    if (device->outside < headroom)
        return limit;
    return MIN(limit, minus(total, device->outside + headroom));
}

/* Job files in the shared worker need a context there, unless they ask for all that there is. */
static uint64_t total_of(const struct supervisor *supervisor, const struct user *user,
                         const struct device *device, struct charges charges)
{
    uint64_t left = minus(ledger_most(supervisor, user, device, MEMORY_DEVICE), charges.jobs);

    if (charges.jobs > 0)
        charges.jobs += MIN(left, ledger_context(supervisor, device));
    return MAX(charges.workers, charges.jobs + charges.commands) + charges.unshared;
}

static uint64_t charged_to_others(const struct supervisor *supervisor, const struct device *device,
                                  const struct user *user, enum view view)
{
    const struct tenant *tenant;
    uint64_t sum = 0;

    LL_FOREACH (device->tenants, tenant)
        if (tenant->user != user)
            sum +=
                total_of(supervisor, tenant->user, device, charges_of(tenant, MEMORY_DEVICE, view));
    return sum;
}

/* With NULL, that of all users. */
static uint64_t host_charge(const struct supervisor *supervisor, const struct user *user,
                            enum view view)
{
    const struct tenant *tenant;
    uint64_t sum = 0;

    FOR_EACH_DEVICE (&supervisor->devices, device)
        LL_FOREACH (device->tenants, tenant)
            if (!user || tenant->user == user)
                sum += charges_of(tenant, MEMORY_HOST, view).workers;
    return sum;
}

uint64_t ledger_free(const struct supervisor *supervisor, const struct device *device)
{
    return minus(ceiling(supervisor, device), charged_to_others(supervisor, device, NULL, IN_USE));
}

uint64_t ledger_used(const struct supervisor *supervisor, const struct user *user,
                     const struct device *device, enum memory_kind kind)
{
    if (kind == MEMORY_HOST)
        return host_charge(supervisor, user, IN_USE);
    return total_of(supervisor, user, device, charges_of(tenant_find(device, user), kind, IN_USE));
}

uint64_t ledger_worker_used(const struct worker *worker)
{
    return worker_charge(worker, MEMORY_DEVICE, IN_USE);
}

uint64_t ledger_held(const struct tenant *tenant)
{
    const struct worker *worker = tenant ? tenant_shared_worker(tenant) : NULL;
    struct charges charges = charges_of(tenant, MEMORY_DEVICE, IN_USE);
    uint64_t held = worker && !worker_is_idle(worker) ? ledger_worker_used(worker) : 0;

    return minus(held + (tenant ? tenant->registry.charged : 0), charges.jobs + charges.commands);
}

/* Not from a worker that is starting, whose grant is for the named buffers that it takes over. */
static void reclaim_from(const struct tenant *tenant, enum memory_kind kind)
{
    struct worker *worker;

    DL_FOREACH (tenant ? tenant->workers : NULL, worker) {
        if (worker->phase != WORKER_SERVING)
            continue;
        uint64_t spare = atomic_exchange(&worker->account->spare[kind], 0);
        worker->granted[kind] = minus(worker->granted[kind], spare);
        worker->was_reclaimed |= spare > 0;
    }
}

void ledger_reclaim(const struct tenant *tenant)
{
    reclaim_from(tenant, MEMORY_DEVICE);
}

static void reclaim_device(const struct device *device)
{
    const struct tenant *tenant;

    LL_FOREACH (device->tenants, tenant)
        reclaim_from(tenant, MEMORY_DEVICE);
}

/* With NULL, from all users. */
static void reclaim_host(const struct supervisor *supervisor, const struct user *user)
{
    const struct tenant *tenant;

    FOR_EACH_DEVICE (&supervisor->devices, device)
        LL_FOREACH (device->tenants, tenant)
            if (!user || tenant->user == user)
                reclaim_from(tenant, MEMORY_HOST);
}

void ledger_balance(const struct supervisor *supervisor, const struct device *device)
{
    uint64_t all_host = host_charge(supervisor, NULL, GRANTED);
    const struct tenant *tenant;

    if (charged_to_others(supervisor, device, NULL, GRANTED) > ceiling(supervisor, device))
        reclaim_device(device);
    LL_FOREACH (device->tenants, tenant) {
        const struct user *user = tenant->user;
        struct charges charges = charges_of(tenant, MEMORY_DEVICE, GRANTED);

        if (charges.workers + charges.unshared >
            user_limit(supervisor, user, device, MEMORY_DEVICE))
            reclaim_from(tenant, MEMORY_DEVICE);
        if (host_charge(supervisor, user, GRANTED) >
                user_limit(supervisor, user, device, MEMORY_HOST) ||
            all_host > host_limit(supervisor, user))
            reclaim_host(supervisor, user);
    }
}

static void refuse_for_user(const struct user *user, const char *key, uint64_t limit,
                            const char *place, uint64_t used, struct memory_request request,
                            struct error *refusal)
{
    error_set(refusal, GPUTASK_NO_MEMORY,
              "user %s has a %s limit of %s%s%s, uses %s, and asks for %s more", user->name, key,
              size_describe(limit).text, *place ? " on " : "", place,
              size_describe(minus(used, request.gathered)).text,
              size_describe(request.bytes + request.gathered).text);
}

static uint64_t granted_host_room(const struct supervisor *supervisor, const struct user *user,
                                  struct memory_request request, struct error *refusal)
{
    uint64_t limit = user_limit(supervisor, user, NULL, MEMORY_HOST);
    uint64_t total = host_limit(supervisor, user), all = host_charge(supervisor, NULL, GRANTED);
    uint64_t used = host_charge(supervisor, user, GRANTED);
    uint64_t own_room = minus(limit, used), room = minus(total, all);

    if (own_room < request.bytes && own_room <= room)
        refuse_for_user(user, "host-memory", limit, "", used, request, refusal);
    else if (room < request.bytes)
        error_set(refusal, GPUTASK_NO_MEMORY,
                  "all users together have a host-memory limit of %s; user %s uses %s and other "
                  "users %s; %s more was asked for",
                  size_describe(total).text, user->name,
                  size_describe(minus(used, request.gathered)).text, size_describe(all - used).text,
                  size_describe(request.bytes + request.gathered).text);
    return MIN(own_room, room);
}

static uint64_t host_room(const struct supervisor *supervisor, const struct user *user,
                          struct memory_request request, struct error *refusal)
{
    if (granted_host_room(supervisor, user, request, refusal) < request.bytes)
        reclaim_host(supervisor, user);
    if (granted_host_room(supervisor, user, request, refusal) < request.bytes)
        reclaim_host(supervisor, NULL);
    return granted_host_room(supervisor, user, request, refusal);
}

/* For a user who has `used` of the device. */
static uint64_t device_room(const struct supervisor *supervisor, const struct user *user,
                            const struct device *device, enum view view, uint64_t used,
                            struct memory_request request, struct error *refusal)
{
    uint64_t limit = user_limit(supervisor, user, device, MEMORY_DEVICE);
    uint64_t others = charged_to_others(supervisor, device, user, view);
    uint64_t own_room = minus(limit, used),
             room = minus(ceiling(supervisor, device), used + others);

    if (own_room < request.bytes && own_room <= room)
        refuse_for_user(user, "memory", limit, device->name, used, request, refusal);
    else if (room < request.bytes)
        error_set(refusal, GPUTASK_NO_MEMORY,
                  "%s has %s and a device-memory limit of %s; user %s uses %s, other users %s and "
                  "programs outside gputask %s; %s more was asked for",
                  device->name, size_describe(device->info->memory_total).text,
                  size_describe(ledger_limit(supervisor, device)).text, user->name,
                  size_describe(minus(used, request.gathered)).text, size_describe(others).text,
                  size_describe(device->outside).text,
                  size_describe(request.bytes + request.gathered).text);
    return MIN(own_room, room);
}

/* What a worker of the tenant's cannot have. `own` is as for ledger_room(). */
static uint64_t taken_by(const struct supervisor *supervisor, const struct tenant *tenant,
                         const struct reservation *own)
{
    struct charges charges = charges_of(tenant, MEMORY_DEVICE, GRANTED);

    if (!own)
        return charges.workers + charges.unshared;
    return minus(total_of(supervisor, tenant->user, tenant->device, charges),
                 minus(own->bytes, taken_from(own, tenant, GRANTED)));
}

uint64_t ledger_room(const struct supervisor *supervisor, const struct tenant *tenant,
                     const struct reservation *own, struct memory_request request,
                     struct error *refusal)
{
    const struct user *user = tenant->user;
    const struct device *device = tenant->device;

    if (request.kind == MEMORY_HOST)
        return host_room(supervisor, user, request, refusal);
    uint64_t room = device_room(supervisor, user, device, GRANTED,
                                taken_by(supervisor, tenant, own), request, refusal);
    if (room >= request.bytes)
        return room;
    reclaim_device(device);
    return device_room(supervisor, user, device, GRANTED, taken_by(supervisor, tenant, own),
                       request, refusal);
}

/* What is left for buffers in the reservations of the commands that the worker serves. Named
 * buffers outlive those commands, and so do not count. */
static uint64_t room_in_reservations(const struct worker *worker, struct memory_request request,
                                     struct error *refusal)
{
    const struct tenant *tenant = worker->tenant;
    const struct reservation *reservation;
    const struct worker *other;
    uint64_t reserved = 0, used = 0;

    DL_FOREACH (tenant->reservations, reservation)
        if (worker->isolated ? reservation == worker->reservation : reservation->is_shared)
            reserved += reservation->bytes;
    DL_FOREACH (tenant->workers, other)
        if (other == worker || (worker->isolated && other->reservation == worker->reservation))
            used += other->granted[MEMORY_DEVICE];
    used = minus(used, worker->isolated ? 0 : registry_bytes(&tenant->registry));
    if (minus(reserved, used) < request.bytes)
        error_set(refusal, GPUTASK_NO_MEMORY,
                  "`gputask exec` has reserved %s on %s, of which its programs use %s and ask for "
                  "%s more; give it a larger --memory",
                  size_describe(reserved).text, tenant->device->name,
                  size_describe(minus(used, request.gathered)).text,
                  size_describe(request.bytes + request.gathered).text);
    return minus(reserved, used);
}

uint64_t ledger_worker_room(const struct worker *worker, struct memory_request request,
                            struct error *refusal)
{
    uint64_t room =
        ledger_room(worker->supervisor, worker->tenant, worker->reservation, request, refusal);

    if (request.kind == MEMORY_HOST || !worker->serves_only_commands || worker_clients(worker) == 0)
        return room;
    if (room_in_reservations(worker, request, refusal) < request.bytes)
        ledger_reclaim(worker->tenant);

    uint64_t reserved_room = room_in_reservations(worker, request, refusal);
    return MIN(room, reserved_room);
}

bool ledger_make_room(const struct supervisor *supervisor, const struct tenant *tenant,
                      struct memory_request request)
{
    bool is_host = request.kind == MEMORY_HOST, expected = false;
    uint64_t quota = user_limit(supervisor, tenant->user, tenant->device, request.kind);
    uint64_t taken = is_host ? host_charge(supervisor, tenant->user, GRANTED)
                             : taken_by(supervisor, tenant, NULL);
    bool is_within_quota = minus(quota, taken) >= request.bytes;

    for (struct worker *worker = supervisor->workers; worker; worker = worker->later) {
        bool is_own = worker->tenant->user == tenant->user;
        bool is_beside = is_host || worker->tenant->device == tenant->device;

        if (!is_beside || !(is_own || is_within_quota) ||
            worker_charge(worker, request.kind, GRANTED) == 0)
            continue;
        if (worker_is_idle(worker) && !worker->needed[request.kind].bytes)
            worker_end(worker);
        expected |= worker->phase == WORKER_ENDING;
    }
    return expected;
}

bool ledger_fits(const struct supervisor *supervisor, const struct reservation *reservation,
                 struct error *refusal)
{
    const struct user *user = reservation->user;
    const struct device *device = reservation->device;
    struct charges charges = charges_of(tenant_find(device, user), MEMORY_DEVICE, IN_USE);
    uint64_t used = total_of(supervisor, user, device, charges);

    add_reservation(&charges, reservation, 0);
    struct memory_request request = {.bytes = total_of(supervisor, user, device, charges) - used};
    return device_room(supervisor, user, device, IN_USE, used, request, refusal) >= request.bytes;
}

void ledger_reserve(struct reservation *reservation)
{
    struct tenant *tenant = tenant_get(reservation->device, reservation->user);

    reservation->used = 0;
    DL_APPEND(tenant->reservations, reservation);
    reclaim_device(reservation->device);
}

void ledger_release(struct reservation *reservation)
{
    struct tenant *tenant = tenant_get(reservation->device, reservation->user);
    struct worker *worker;

    DL_FOREACH (tenant->workers, worker)
        if (worker->reservation == reservation)
            worker->reservation = NULL;
    DL_DELETE(tenant->reservations, reservation);
}

const struct worker *ledger_worker_of(const struct device *device, const Control__Process *process)
{
    const struct tenant *tenant;
    const struct worker *worker;

    LL_FOREACH (device->tenants, tenant)
        DL_FOREACH (tenant->workers, worker)
            if ((uint32_t)child_pid(worker->child) == process->pid)
                return worker;
    return NULL;
}

struct reservation *ledger_reservation_of(const struct device *device,
                                          const Control__Process *process)
{
    const struct tenant *tenant;
    struct reservation *reservation;

    for (size_t i = 0; i < process->n_lineage; i++)
        LL_FOREACH (device->tenants, tenant)
            DL_FOREACH (tenant->reservations, reservation)
                if (reservation->is_command &&
                    reservation_covers(reservation, (pid_t)process->lineage[i]))
                    return reservation;
    return NULL;
}

/* In a container, NVML's process ids mean nothing. So what is outside is all that our own books do
 * not explain, and at least what the processes that are known to be strangers hold. */
void ledger_attribute(const struct supervisor *supervisor, struct device *device)
{
    const Control__Usage *usage = device->usage;
    const struct tenant *tenant;
    struct reservation *reservation;
    uint64_t outside = 0, ours = 0;

    LL_FOREACH (device->tenants, tenant)
        DL_FOREACH (tenant->reservations, reservation)
            reservation->used = 0;
    for (size_t i = 0; usage && i < usage->n_processes; i++) {
        const Control__Process *process = usage->processes[i];

        if (process->n_lineage == 0 || ledger_worker_of(device, process))
            continue;
        reservation = ledger_reservation_of(device, process);
        *(reservation ? &reservation->used : &outside) += process->bytes;
    }
    LL_FOREACH (device->tenants, tenant) {
        struct charges charges = charges_of(tenant, MEMORY_DEVICE, IN_USE);
        ours += charges.workers + charges.unshared - charges.unused;
    }

    uint64_t taken = usage ? minus(device->info->memory_total, usage->memory_free) : 0;
    device->outside = MIN(taken, MAX(outside, minus(taken, ours)));
    ledger_balance(supervisor, device);
}
