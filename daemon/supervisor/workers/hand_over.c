/* Passes a user's named buffers from one shared worker to its successor.
 *
 * One worker at a time owns the registry. When it exits or fails, the buffers' memory is charged to
 * the user as `orphan_bytes`. The oldest remaining shared worker is then sent each allocation and
 * the registry, and takes over that charge. If several die while doing so, the buffers go. */
#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"

enum { MAX_FAILED_RESTORES = 3 };

/* Whether all earlier shared workers have handed the registry over, and so cannot change it. */
static bool is_successor(const struct worker *worker)
{
    const struct worker *first = worker->group->workers;

    while (first->meter.isolated || first->has_handed_over)
        first = first->next;
    return first == worker;
}

/* Sends what the worker can take now. Returns false if the supervisor is out of descriptors. */
static bool send_registry(struct worker *worker)
{
    struct named_registry *registry = &worker->group->registry;

    for (; worker->restored < registry->allocations.count;
         worker->restored++, worker->descriptors_sent++) {
        const struct named_allocation *allocation = &registry->allocations.items[worker->restored];
        Control__NamedAllocation order = CONTROL__NAMED_ALLOCATION__INIT;

        if (!worker_may_take_descriptor(worker))
            return true;
        order.slot = allocation->slot;
        order.serial = allocation->serial;
        order.bytes = allocation->bytes;
        if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_RESTORE_BUFFER, &order.base,
                              allocation->fd))
            return false;
    }
    if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_BEGIN, NULL,
                          registry_open(registry)))
        return false;
    worker->has_begun = true;
    grants_add(worker, MEMORY_DEVICE, worker->group->accounts->orphan_bytes);
    worker->group->accounts->orphan_bytes = 0;
    return true;
}

void worker_begin(struct worker *worker)
{
    if (worker->meter.isolated) {
        worker_order(worker, CONTROL__ORDER__ORDER_BEGIN, NULL);
        worker->has_begun = true;
    } else if (is_successor(worker) && !send_registry(worker)) {
        worker_kill(worker, "the supervisor is at its limit of open files");
    }
}

void worker_hand_over(struct worker *worker)
{
    struct worker_group *group = worker->group;
    uint64_t *granted = &worker->meter.granted[MEMORY_DEVICE];
    struct named_registry *registry = &group->registry;

    if (worker->meter.isolated || worker->has_handed_over)
        return;
    worker->has_handed_over = true;
    if (worker->has_begun) {
        group->accounts->orphan_bytes = MIN(registry_bytes(registry), *granted);
        *granted -= group->accounts->orphan_bytes;
        registry->failures = worker->has_served ? 0 : registry->failures + worker->has_opened;
    }
    if (registry->failures == MAX_FAILED_RESTORES)
        worker_log(worker, "dropping the named buffers, since no worker can take them over");
    if (worker->drops_registry || registry->failures == MAX_FAILED_RESTORES)
        registry_clear(group);
    if (registry_is_empty(registry))
        saved_close(group);
}
