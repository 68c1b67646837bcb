#include "daemon/worker/meter.h"

#include "daemon/worker/state.h"

void meter_obey(struct worker *worker)
{
    const struct account *account = worker->settings.account;
    engine_share(worker->engine, account->contended, account->throttle);
}

void meter_publish(struct worker *worker)
{
    struct account *account = worker->settings.account;
    uint32_t activity = (engine_flying(worker->engine) ? ACCOUNT_IN_FLIGHT : 0) |
                        (engine_wanting(worker->engine) ? ACCOUNT_WAITING : 0);
    atomic_store_explicit(&account->progress, engine_progress(worker->engine),
                          memory_order_relaxed);
    if (activity == atomic_load_explicit(&account->activity, memory_order_relaxed))
        return;
    account->activity = activity;
    if (activity && !account->watched) {
        account->watched = true;
        worker->events.changed(worker->events.context);
    }
}
