#include "daemon/supervisor/workers/grants.h"

#include "common/util.h"
#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/supervisor.h"

void grants_tell_limits(struct worker *worker)
{
    const struct supervisor *supervisor = worker->supervisor;
    const struct user *user = worker->tenant->user;
    const struct device *device = worker->tenant->device;
    uint64_t most = ledger_most(supervisor, user, device, MEMORY_DEVICE);
    Control__Limits limits = CONTROL__LIMITS__INIT;

    limits.memory = most - MIN(most, worker->context);
    limits.host_memory = ledger_most(supervisor, user, device, MEMORY_HOST);
    limits.kernel_ms = user->limits.time_ms == UINT64_MAX ? 0 : user->limits.time_ms;
    limits.grace_ms = supervisor->config.grace_ms;
    worker_order(worker, CONTROL__ORDER__ORDER_LIMITS, &limits.base);
}

void grants_add(struct worker *worker, enum memory_kind kind, uint64_t bytes)
{
    worker->granted[kind] += bytes;
    worker->account->spare[kind] += bytes;
}

/* Half of what is left. A worker alone then asks only a few times in its life, and two that grow
 * together do not keep taking everything from each other. */
static uint64_t generous(uint64_t room, uint64_t wanted)
{
    return MIN(room, MAX(wanted, room / 2));
}

void grants_open(struct worker *worker)
{
    struct error unused;

    for (struct demand none = {0}; none.kind < MEMORY_KINDS; none.kind++)
        grants_add(worker, none.kind, generous(ledger_worker_room(worker, none, &unused), 0));
}

void grants_ask(struct worker *worker, struct demand demand)
{
    worker->needed[demand.kind] = demand;
    uv_timer_start(&worker->patience, wake_loop, LEDGER_PATIENCE_MS, 0);
}

static void answer(struct worker *worker, struct demand demand, bool may_wait)
{
    struct supervisor *supervisor = worker->supervisor;
    Control__Grant grant = CONTROL__GRANT__INIT;
    struct error refusal;

    if (may_wait && demand.kind == MEMORY_DEVICE && !gauge_is_fresh(&supervisor->gauge))
        return;
    uint64_t room = ledger_worker_room(worker, demand, &refusal);
    if (room < demand.bytes && may_wait && ledger_make_room(supervisor, worker->tenant, demand))
        return;

    grant.kind = demand.kind;
    grant.bytes = MIN(room, demand.bytes);
    if (room < demand.bytes)
        grant.refusal = refusal.text;
    worker->granted[demand.kind] += grant.bytes;
    /* Not in the message, where it could not be reclaimed until the worker has read it. */
    grants_add(worker, demand.kind, generous(room, demand.bytes) - grant.bytes);
    worker->needed[demand.kind].bytes = 0;
    worker_order(worker, CONTROL__ORDER__ORDER_GRANT, &grant.base);
}

void grants_review(struct worker *worker)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        if (worker->needed[kind].bytes)
            answer(worker, worker->needed[kind], uv_is_active((uv_handle_t *)&worker->patience));
}

void grants_tell_reclaims(struct worker *worker)
{
    /* One for each report, so that none pile up for a worker that is stopped. */
    if (worker->was_reclaimed && !worker->is_shedding) {
        worker_order(worker, CONTROL__ORDER__ORDER_TRIM, NULL);
        worker->was_reclaimed = false;
        worker->is_shedding = true;
    }
}
