#include "daemon/supervisor/workers/grants.h"

#include "common/util.h"
#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/supervisor.h"

void grants_send_limits(struct worker *worker)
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
static uint64_t grant_size(uint64_t room, uint64_t wanted)
{
    return MIN(room, MAX(wanted, room / 2));
}

void grants_open(struct worker *worker)
{
    struct error unused;

    for (struct memory_request none = {0}; none.kind < MEMORY_KINDS; none.kind++)
        grants_add(worker, none.kind, grant_size(ledger_worker_room(worker, none, &unused), 0));
}

void grants_request(struct worker *worker, struct memory_request request)
{
    worker->needed[request.kind] = request;
    uv_timer_start(&worker->memory_wait, wake_loop, MEMORY_WAIT_MS, 0);
}

static void answer(struct worker *worker, struct memory_request request, bool may_wait)
{
    struct supervisor *supervisor = worker->supervisor;
    Control__Grant grant = CONTROL__GRANT__INIT;
    struct error refusal;

    if (may_wait && request.kind == MEMORY_DEVICE && !nvml_is_fresh(&supervisor->nvml))
        return;
    uint64_t room = ledger_worker_room(worker, request, &refusal);
    if (room < request.bytes && may_wait && ledger_make_room(supervisor, worker->tenant, request))
        return;

    grant.kind = request.kind;
    grant.bytes = MIN(room, request.bytes);
    if (room < request.bytes)
        grant.refusal = refusal.text;
    worker->granted[request.kind] += grant.bytes;
    /* Not in the message, where it could not be reclaimed until the worker has read it. */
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
    /* One for each report, so that none pile up for a worker that is stopped. */
    if (worker->was_reclaimed && !worker->is_trimming) {
        worker_order(worker, CONTROL__ORDER__ORDER_TRIM, NULL);
        worker->was_reclaimed = false;
        worker->is_trimming = true;
    }
}
