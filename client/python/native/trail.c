#include "client/python/native/trail.h"

static bool is_access(const gputask_arg *arg)
{
    return arg->kind != GPUTASK_ARG_SCALAR && arg->kind != GPUTASK_ARG_STRUCT;
}

static void forget_task(struct trail *trail, uint32_t task)
{
    for (uint32_t i = trail->count; i-- > 0;)
        if (trail->ends[i].task == task)
            trail->ends[i] = trail->ends[--trail->count];
}

/* Forgets the tasks that a use of the buffer has to wait for. */
static void follow(struct trail *trail, uint64_t buffer)
{
    for (uint32_t i = 0; i < trail->count;) {
        if (trail->ends[i].buffer == buffer) {
            forget_task(trail, trail->ends[i].task);
            i = 0;
        } else {
            i++;
        }
    }
}

void trail_add(struct trail *trail, const gputask_arg *args, size_t count)
{
    if (trail->is_lost)
        return;
    /* Accumulations do not wait for each other. */
    for (size_t i = 0; i < count; i++)
        if (is_access(&args[i]) && args[i].mode != GPUTASK_ACCUMULATE)
            follow(trail, args[i].buffer.id);

    uint32_t before = trail->count;
    for (size_t i = 0; i < count && trail->count < COUNT_OF(trail->ends); i++)
        if (is_access(&args[i]) && args[i].mode != GPUTASK_READ)
            trail->ends[trail->count++] = (struct loose_end){args[i].buffer.id, trail->tasks};
    trail->tasks++;
    trail->is_lost = trail->count == before;
}

bool trail_leads_to(const struct trail *trail, uint64_t buffer)
{
    struct trail rest = *trail;

    follow(&rest, buffer);
    return !rest.is_lost && rest.count == 0;
}
