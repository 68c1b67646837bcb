/* Answers workers' requests for memory, as far as the ledger has room. Before a refusal, it waits
 * briefly for a fresh NVML reading, and for idle workers to exit. */
#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"

void grants_send_limits(struct worker *worker)
{
    const struct worker_pool *pool = worker->pool;
    const struct user *user = worker->group->user;
    const struct device *device = worker->group->device;
    uint64_t most = ledger_most(pool->server, user, device, MEMORY_DEVICE);
    Control__Limits limits = CONTROL__LIMITS__INIT;

    limits.memory = most - MIN(most, worker->meter.context);
    limits.host_memory = ledger_most(pool->server, user, device, MEMORY_HOST);
    limits.kernel_ms = user->limits.time_ms == UINT64_MAX ? 0 : user->limits.time_ms;
    limits.grace_ms = pool->server->config.grace_ms;
    worker_order(worker, CONTROL__ORDER__ORDER_LIMITS, &limits.base);
}

void grants_add(struct worker *worker, enum memory_kind kind, uint64_t bytes)
{
    worker->meter.granted[kind] += bytes;
    worker->meter.account->spare[kind] += bytes;
}

/* Grants at least half of the room. A worker that is alone then asks only a few times, and two that
 * grow together do not keep taking everything from each other. */
static uint64_t grant_size(uint64_t room, uint64_t wanted)
{
    return MIN(room, MAX(wanted, room / 2));
}

static bool is_bound_by_commands(const struct worker *worker)
{
    return worker && worker->serves_only_commands && worker_clients(worker) > 0;
}

/* A worker that serves only commands must also stay within their reservations. A command's own
 * worker and the shared one may both draw on the same. */
static uint64_t room_for(const struct worker *worker, struct memory_request request,
                         struct error *refusal)
{
    const struct meter *meter = &worker->meter;
    const struct worker_group *group = worker->group;
    const struct reservation *own = meter->reservation;
    uint64_t room = ledger_room(worker->pool->server, meter->owner, own, request, refusal);

    if (request.kind == MEMORY_HOST || !is_bound_by_commands(worker))
        return room;

    bool draws_on_shared =
        own ? own->is_shared && is_bound_by_commands(group_shared_worker(group)) : !meter->isolated;
    uint64_t own_room = own ? ledger_reserved_room(meter->owner, own, 0, request, refusal) : room;
    uint64_t shared_room =
        draws_on_shared ? ledger_reserved_room(meter->owner, NULL, registry_bytes(&group->registry),
                                               request, refusal)
                        : room;
    return MIN(room, MIN(own_room, shared_room));
}

bool workers_make_room(const struct worker_group *group, struct memory_request request)
{
    bool is_within_quota = ledger_is_within_quota(group->pool->server, group->accounts, request);
    bool expected = false;

    for (struct worker *worker = group->pool->workers; worker; worker = worker->later) {
        bool is_own = worker->group->user == group->user;
        bool is_beside = request.kind == MEMORY_HOST || worker->group->device == group->device;

        if (!is_beside || !(is_own || is_within_quota) ||
            ledger_worker_granted(&worker->meter, request.kind) == 0)
            continue;
        if (worker_is_idle(worker) && !worker->needed[request.kind].bytes)
            worker_end(worker);
        expected |= worker->phase == WORKER_ENDING;
    }
    return expected;
}

void grants_open(struct worker *worker)
{
    struct error unused;

    for (struct memory_request none = {0}; none.kind < MEMORY_KINDS; none.kind++)
        grants_add(worker, none.kind, grant_size(room_for(worker, none, &unused), 0));
}

void grants_request(struct worker *worker, struct memory_request request)
{
    worker->needed[request.kind] = request;
    uv_timer_start(&worker->memory_wait, wake_loop, MEMORY_WAIT_MS, 0);
}

static void answer(struct worker *worker, struct memory_request request, bool may_wait)
{
    struct worker_pool *pool = worker->pool;
    Control__Grant grant = CONTROL__GRANT__INIT;
    struct error refusal;

    if (may_wait && request.kind == MEMORY_DEVICE && !nvml_is_fresh(pool->nvml))
        return;
    uint64_t room = room_for(worker, request, &refusal);
    if (room < request.bytes && may_wait && workers_make_room(worker->group, request))
        return;

    grant.kind = request.kind;
    grant.bytes = MIN(room, request.bytes);
    if (room < request.bytes)
        grant.refusal = refusal.text;
    worker->meter.granted[request.kind] += grant.bytes;
    /* The surplus goes into the account. In the message it could not be reclaimed until read. */
    grants_add(worker, request.kind, grant_size(room, request.bytes) - grant.bytes);
    worker->needed[request.kind].bytes = 0;
    worker_order(worker, CONTROL__ORDER__ORDER_GRANT, &grant.base);
}

void grants_review(struct worker *worker)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        if (worker->needed[kind].bytes)
            answer(worker, worker->needed[kind], uv_is_active((uv_handle_t *)&worker->memory_wait));
}

void grants_send_trim(struct worker *worker)
{
    /* Send one for each report at most, so that none pile up for a stopped worker. */
    if (worker->meter.was_reclaimed && !worker->is_trimming) {
        worker_order(worker, CONTROL__ORDER__ORDER_TRIM, NULL);
        worker->meter.was_reclaimed = false;
        worker->is_trimming = true;
    }
}
