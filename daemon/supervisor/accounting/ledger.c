/* Counts the memory that each user has been promised, and checks requests against the limits.
 *
 * A user is charged for each worker's context and grant, for named buffers that are between two
 * workers, and for jobs' reservations. A *grant* is memory that a worker may allocate without
 * asking. Grants are large, and their unused part is *reclaimed* when anyone runs short. A worker's
 * memory and the reservation that it draws on are counted only once. */
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/accounting/accounting.h"

/* When other programs fill a GPU, this fraction stays free for modules and CUDA's libraries. */
enum { HEADROOM_DIVISOR = 128 };

static const struct amount default_host_memory = {.percent = 75};

/* Whether the unused part of a grant counts. */
enum view { GRANTED, IN_USE };

/* What one user is charged on one device. */
struct charges {
    uint64_t workers; /* By named buffers, and workers that have no reservation of their own. */
    /* Reserved by job files and by commands, for those workers to draw on. */
    uint64_t jobs, commands;
    uint64_t unshared; /* Reserved or used by jobs for themselves alone. */
    uint64_t unused;   /* The part of `unshared` that job files' workers have not taken yet. */
};

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static uint64_t worker_charge(const struct meter *meter, enum memory_kind kind, enum view view)
{
    bool has_spare = view == IN_USE && meter->is_serving;

    return minus(meter->granted[kind], has_spare ? meter->account->spare[kind] : 0) +
           (kind == MEMORY_DEVICE ? meter->context : 0);
}

/* How much of a reservation the job's own processes and workers have taken. */
static uint64_t taken_from(const struct reservation *reservation, const struct device_user *owner,
                           enum view view)
{
    const struct meter *meter;
    uint64_t taken = reservation->used;

    DL_FOREACH (owner->meters, meter)
        if (meter->reservation == reservation)
            taken += worker_charge(meter, MEMORY_DEVICE, view);
    return taken;
}

static void add_reservation(struct charges *charges, const struct reservation *reservation,
                            uint64_t taken)
{
    /* The bound keeps the sums from overflowing. A request that large is refused anyway. */
    uint64_t left = minus(MIN(reservation->bytes, INT64_MAX), taken);

    charges->unshared += taken;
    if (reservation->is_shared) {
        *(reservation->is_command ? &charges->commands : &charges->jobs) += left;
    } else {
        charges->unshared += left;
        charges->unused += reservation->is_command ? 0 : left;
    }
}

static struct charges charges_of(const struct device_user *owner, enum memory_kind kind,
                                 enum view view)
{
    struct charges charges = {0};
    const struct reservation *reservation;
    const struct meter *meter;

    if (!owner)
        return charges;
    DL_FOREACH (owner->meters, meter)
        if (kind == MEMORY_HOST || !meter->reservation)
            charges.workers += worker_charge(meter, kind, view);
    if (kind == MEMORY_HOST)
        return charges;

    charges.workers += owner->orphan_bytes;
    DL_FOREACH (owner->reservations, reservation)
        add_reservation(&charges, reservation, taken_from(reservation, owner, view));
    return charges;
}

uint64_t ledger_context(const struct server *server, const struct device *device)
{
    struct amount set = server->config.context_memory;

    return device_is_gpu(device) && (set.bytes || set.percent > 0)
               ? amount_of(set, device->info->memory_total)
               : device->info->context_bytes;
}

uint64_t ledger_limit(const struct server *server, const struct device *device)
{
    uint64_t total = device->info->memory_total;
    return MIN(total, amount_of(server->config.device_memory, total));
}

static uint64_t user_limit(const struct server *server, const struct user *user,
                           const struct device *device, enum memory_kind kind)
{
    if (kind == MEMORY_HOST)
        return amount_of(user->limits.host_memory, server->devices.found->host->memory_total);
    return amount_of(user->limits.memory, device->info->memory_total);
}

/* The limit for all users together. The default is raised for a user whose own limit is higher. */
static uint64_t host_limit(const struct server *server, const struct user *user)
{
    uint64_t machine = server->devices.found->host->memory_total;
    struct amount set = server->config.host_memory;

    if (set.bytes || set.percent > 0)
        return amount_of(set, machine);
    return MAX(amount_of(default_host_memory, machine),
               user_limit(server, user, NULL, MEMORY_HOST));
}

uint64_t ledger_most(const struct server *server, const struct user *user,
                     const struct device *device, enum memory_kind kind)
{
    uint64_t limit = user_limit(server, user, device, kind);
    return MIN(limit,
               kind == MEMORY_HOST ? host_limit(server, user) : ledger_limit(server, device));
}

/* The device's limit, lowered if programs outside gputask leave less than that. */
static uint64_t ceiling(const struct server *server, const struct device *device)
{
    uint64_t total = device->info->memory_total, limit = ledger_limit(server, device);
    uint64_t headroom = total / HEADROOM_DIVISOR;

    /* A smaller amount is only the error in our own estimates. */
    if (device->accounts->outside < headroom)
        return limit;
    return MIN(limit, minus(total, device->accounts->outside + headroom));
}

/* Sums the charges. Job files in the shared worker also need its context, if the limit has room. */
static uint64_t total_of(const struct server *server, const struct user *user,
                         const struct device *device, struct charges charges)
{
    uint64_t left = minus(ledger_most(server, user, device, MEMORY_DEVICE), charges.jobs);

    if (charges.jobs > 0)
        charges.jobs += MIN(left, ledger_context(server, device));
    return MAX(charges.workers, charges.jobs + charges.commands) + charges.unshared;
}

static uint64_t charged_to_others(const struct server *server, const struct device *device,
                                  const struct user *user, enum view view)
{
    const struct device_user *owner;
    uint64_t sum = 0;

    LL_FOREACH (device->accounts->users, owner)
        if (owner->user != user)
            sum += total_of(server, owner->user, device, charges_of(owner, MEMORY_DEVICE, view));
    return sum;
}

/* The user's host memory on all devices. With NULL, that of all users. */
static uint64_t host_charge(const struct server *server, const struct user *user, enum view view)
{
    const struct device_user *owner;
    uint64_t sum = 0;

    FOR_EACH_DEVICE (&server->devices, device)
        LL_FOREACH (device->accounts->users, owner)
            if (!user || owner->user == user)
                sum += charges_of(owner, MEMORY_HOST, view).workers;
    return sum;
}

uint64_t ledger_free(const struct server *server, const struct device *device)
{
    return minus(ceiling(server, device), charged_to_others(server, device, NULL, IN_USE));
}

uint64_t ledger_used(const struct server *server, const struct user *user,
                     const struct device *device, enum memory_kind kind)
{
    if (kind == MEMORY_HOST)
        return host_charge(server, user, IN_USE);
    return total_of(server, user, device, charges_of(device_user_find(device, user), kind, IN_USE));
}

uint64_t ledger_worker_granted(const struct meter *meter, enum memory_kind kind)
{
    return worker_charge(meter, kind, GRANTED);
}

uint64_t ledger_worker_used(const struct meter *meter)
{
    return worker_charge(meter, MEMORY_DEVICE, IN_USE);
}

uint64_t ledger_unreserved(const struct device_user *owner, uint64_t bytes)
{
    struct charges charges = charges_of(owner, MEMORY_DEVICE, IN_USE);

    return minus(bytes, charges.jobs + charges.commands);
}

/* Skips a worker that is starting, whose grant is for the named buffers that it takes over. */
static void reclaim_from(const struct device_user *owner, enum memory_kind kind)
{
    struct meter *meter;

    DL_FOREACH (owner ? owner->meters : NULL, meter) {
        if (!meter->is_serving)
            continue;
        uint64_t spare = atomic_exchange(&meter->account->spare[kind], 0);
        meter->granted[kind] = minus(meter->granted[kind], spare);
        meter->was_reclaimed |= spare > 0;
    }
}

void ledger_reclaim(const struct device_user *owner)
{
    reclaim_from(owner, MEMORY_DEVICE);
}

static void reclaim_device(const struct device *device)
{
    const struct device_user *owner;

    LL_FOREACH (device->accounts->users, owner)
        reclaim_from(owner, MEMORY_DEVICE);
}

/* With NULL, from all users. */
static void reclaim_host(const struct server *server, const struct user *user)
{
    const struct device_user *owner;

    FOR_EACH_DEVICE (&server->devices, device)
        LL_FOREACH (device->accounts->users, owner)
            if (!user || owner->user == user)
                reclaim_from(owner, MEMORY_HOST);
}

void ledger_balance(const struct server *server, const struct device *device)
{
    uint64_t all_host = host_charge(server, NULL, GRANTED);
    const struct device_user *owner;

    if (charged_to_others(server, device, NULL, GRANTED) > ceiling(server, device))
        reclaim_device(device);
    LL_FOREACH (device->accounts->users, owner) {
        const struct user *user = owner->user;
        struct charges charges = charges_of(owner, MEMORY_DEVICE, GRANTED);

        if (charges.workers + charges.unshared > user_limit(server, user, device, MEMORY_DEVICE))
            reclaim_from(owner, MEMORY_DEVICE);
        if (host_charge(server, user, GRANTED) > user_limit(server, user, device, MEMORY_HOST) ||
            all_host > host_limit(server, user))
            reclaim_host(server, user);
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

static uint64_t granted_host_room(const struct server *server, const struct user *user,
                                  struct memory_request request, struct error *refusal)
{
    uint64_t limit = user_limit(server, user, NULL, MEMORY_HOST);
    uint64_t total = host_limit(server, user), all = host_charge(server, NULL, GRANTED);
    uint64_t used = host_charge(server, user, GRANTED);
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

static uint64_t host_room(const struct server *server, const struct user *user,
                          struct memory_request request, struct error *refusal)
{
    if (granted_host_room(server, user, request, refusal) < request.bytes)
        reclaim_host(server, user);
    if (granted_host_room(server, user, request, refusal) < request.bytes)
        reclaim_host(server, NULL);
    return granted_host_room(server, user, request, refusal);
}

/* The room for a user who already has `used` bytes of the device. */
static uint64_t device_room(const struct server *server, const struct user *user,
                            const struct device *device, enum view view, uint64_t used,
                            struct memory_request request, struct error *refusal)
{
    uint64_t limit = user_limit(server, user, device, MEMORY_DEVICE);
    uint64_t others = charged_to_others(server, device, user, view);
    uint64_t own_room = minus(limit, used), room = minus(ceiling(server, device), used + others);

    if (own_room < request.bytes && own_room <= room)
        refuse_for_user(user, "memory", limit, device->name, used, request, refusal);
    else if (room < request.bytes)
        error_set(refusal, GPUTASK_NO_MEMORY,
                  "%s has %s and a device-memory limit of %s; user %s uses %s, other users %s and "
                  "programs outside gputask %s; %s more was asked for",
                  device->name, size_describe(device->info->memory_total).text,
                  size_describe(ledger_limit(server, device)).text, user->name,
                  size_describe(minus(used, request.gathered)).text, size_describe(others).text,
                  size_describe(device->accounts->outside).text,
                  size_describe(request.bytes + request.gathered).text);
    return MIN(own_room, room);
}

/* The user's memory that a worker cannot draw on. `own` is as for ledger_room(). */
static uint64_t taken_by(const struct server *server, const struct device_user *owner,
                         const struct reservation *own)
{
    struct charges charges = charges_of(owner, MEMORY_DEVICE, GRANTED);

    if (!own)
        return charges.workers + charges.unshared;
    return minus(total_of(server, owner->user, owner->device, charges),
                 minus(own->bytes, taken_from(own, owner, GRANTED)));
}

uint64_t ledger_room(const struct server *server, const struct device_user *owner,
                     const struct reservation *own, struct memory_request request,
                     struct error *refusal)
{
    const struct user *user = owner->user;
    const struct device *device = owner->device;

    if (request.kind == MEMORY_HOST)
        return host_room(server, user, request, refusal);
    uint64_t room =
        device_room(server, user, device, GRANTED, taken_by(server, owner, own), request, refusal);
    if (room >= request.bytes)
        return room;
    reclaim_device(device);
    return device_room(server, user, device, GRANTED, taken_by(server, owner, own), request,
                       refusal);
}

/* Whether a reservation is `own` or, if that is NULL, one that the shared worker draws on. */
static bool is_counted(const struct reservation *reservation, const struct reservation *own)
{
    return own ? reservation == own : reservation->is_shared;
}

/* ledger_reserved_room(), without reclaiming. */
static uint64_t room_in_reservations(const struct device_user *owner, const struct reservation *own,
                                     uint64_t named_bytes, struct memory_request request,
                                     struct error *refusal)
{
    const struct reservation *reservation;
    const struct meter *meter;
    uint64_t reserved = 0, used = 0;

    DL_FOREACH (owner->reservations, reservation)
        if (is_counted(reservation, own))
            reserved += reservation->bytes;
    DL_FOREACH (owner->meters, meter)
        if (meter->reservation ? is_counted(meter->reservation, own) : !own && !meter->isolated)
            used += meter->granted[MEMORY_DEVICE];
    used = minus(used, named_bytes);
    if (minus(reserved, used) < request.bytes)
        error_set(refusal, GPUTASK_NO_MEMORY,
                  "`gputask exec` has reserved %s on %s, of which its programs use %s and ask for "
                  "%s more; give it a larger --memory",
                  size_describe(reserved).text, owner->device->name,
                  size_describe(minus(used, request.gathered)).text,
                  size_describe(request.bytes + request.gathered).text);
    return minus(reserved, used);
}

uint64_t ledger_reserved_room(const struct device_user *owner, const struct reservation *own,
                              uint64_t named_bytes, struct memory_request request,
                              struct error *refusal)
{
    if (room_in_reservations(owner, own, named_bytes, request, refusal) < request.bytes)
        ledger_reclaim(owner);
    return room_in_reservations(owner, own, named_bytes, request, refusal);
}

bool ledger_is_within_quota(const struct server *server, const struct device_user *owner,
                            struct memory_request request)
{
    uint64_t quota = user_limit(server, owner->user, owner->device, request.kind);
    uint64_t taken = request.kind == MEMORY_HOST ? host_charge(server, owner->user, GRANTED)
                                                 : taken_by(server, owner, NULL);

    return minus(quota, taken) >= request.bytes;
}

bool ledger_fits(const struct server *server, const struct reservation *reservation,
                 struct error *refusal)
{
    const struct user *user = reservation->user;
    const struct device *device = reservation->device;
    struct charges charges = charges_of(device_user_find(device, user), MEMORY_DEVICE, IN_USE);
    uint64_t used = total_of(server, user, device, charges);

    add_reservation(&charges, reservation, 0);
    struct memory_request request = {.bytes = total_of(server, user, device, charges) - used};
    return device_room(server, user, device, IN_USE, used, request, refusal) >= request.bytes;
}

void ledger_reserve(struct reservation *reservation)
{
    struct device_user *owner = device_user_get(reservation->device, reservation->user);

    reservation->used = 0;
    DL_APPEND(owner->reservations, reservation);
    reclaim_device(reservation->device);
}

void ledger_release(struct reservation *reservation)
{
    struct device_user *owner = device_user_get(reservation->device, reservation->user);
    struct meter *meter;

    DL_FOREACH (owner->meters, meter)
        if (meter->reservation == reservation)
            meter->reservation = NULL;
    DL_DELETE(owner->reservations, reservation);
}

/* In a container, NVML's process ids mean nothing to us. So all memory that our accounts do not
 * explain counts as outside, and at least that of the processes that are known not to be ours. */
void ledger_attribute(const struct server *server, struct device *device)
{
    const Control__Usage *usage = device->accounts->usage;
    const struct device_user *owner;
    struct reservation *reservation;
    uint64_t outside = 0, ours = 0;

    LL_FOREACH (device->accounts->users, owner)
        DL_FOREACH (owner->reservations, reservation)
            reservation->used = 0;
    for (size_t i = 0; usage && i < usage->n_processes; i++) {
        const Control__Process *process = usage->processes[i];

        if (process->n_lineage == 0 || meter_of_process(device, process))
            continue;
        reservation = reservation_of_process(device, process);
        *(reservation ? &reservation->used : &outside) += process->bytes;
    }
    LL_FOREACH (device->accounts->users, owner) {
        struct charges charges = charges_of(owner, MEMORY_DEVICE, IN_USE);
        ours += charges.workers + charges.unshared - charges.unused;
    }

    uint64_t taken = usage ? minus(device->info->memory_total, usage->memory_free) : 0;
    device->accounts->outside = MIN(taken, MAX(outside, minus(taken, ours)));
    ledger_balance(server, device);
}
