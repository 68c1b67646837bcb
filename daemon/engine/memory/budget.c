/* Draws on the memory that the supervisor has granted, and asks for more. */
#include "daemon/engine/memory/internal.h"

enum { REFUSAL_STANDS_MS = 100 };

bool budget_draw(struct budget *budget, uint64_t bytes)
{
    uint64_t spare = atomic_load(budget->spare);
    while (spare > 0 && budget->kept < bytes) {
        uint64_t taken = MIN(spare, bytes - budget->kept);
        if (atomic_compare_exchange_weak(budget->spare, &spare, spare - taken)) {
            budget->kept += taken;
            break;
        }
    }
    return budget->kept >= bytes;
}

enum memory_result budget_gather(struct budget *budget, uint64_t bytes, uint64_t serial)
{
    const struct services *services = budget->services;
    if (budget_draw(budget, bytes))
        return MEMORY_OK;
    if (budget->asking)
        return MEMORY_WAIT;
    /* A later task may have been sent just because memory has come free elsewhere. */
    if (budget->refusal && serial < budget->asked &&
        uv_now(services->loop) < budget->refused_ms + REFUSAL_STANDS_MS)
        return MEMORY_FAILED;
    budget->asking = true;
    budget->asked = next_stamp();
    services->events->need(services->owner, budget->kind, bytes - budget->kept, budget->kept);
    return MEMORY_WAIT;
}

void budget_grant(struct budget *budget, uint64_t bytes, const char *refusal)
{
    budget->kept += bytes;
    budget->asking = false;
    failure_release(budget->refusal);
    budget->refusal = refusal ? failure_create(GPUTASK_NO_MEMORY, "%s", refusal) : NULL;
    budget->refused_ms = uv_now(budget->services->loop);
    budget->services->retry = true;
}

void budget_relax(struct budget *budget)
{
    if (budget->kept == 0 || budget->asking)
        return;
    atomic_fetch_add(budget->spare, budget->kept);
    budget->kept = 0;
}
