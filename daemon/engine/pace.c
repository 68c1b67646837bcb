#include "daemon/engine/pace.h"

#include "daemon/engine/state.h"

enum { FIRST_WINDOW = 2, WIDEST_WINDOW = 1 << 15, TARGET_NS = 20000000 };

static struct pace *pace_of(struct client *client, int priority)
{
    return &client->paces[priority - GPUTASK_LOW];
}

void pace_init(struct client *client)
{
    for (int i = 0; i < PRIORITIES; i++)
        client->paces[i].window = FIRST_WINDOW;
}

uint64_t pace_room(const struct task *task)
{
    const struct pace *pace = pace_of(task->client, task->priority);
    if (!task->client->engine->contended)
        return UINT64_MAX;
    /* Half of it, so that the device has the next flight while one is retired. */
    return pace->flying < pace->window ? (pace->window + 1) / 2 : 0;
}

void pace_launch(struct flight *flight)
{
    pace_of(flight->client, flight->priority)->flying += flight->steps;
    flight->paced_ns = flight->client->engine->contended && flight->steps ? now_ns() : 0;
}

/* A full segment shows how large a plan may be, which no flight can grow to by doubling. */
static uint64_t widened(const struct flight *flight, uint64_t taken_ns)
{
    return flight->steps < SEGMENT_TASKS ? 4 * flight->steps : flight->steps * TARGET_NS / taken_ns;
}

void pace_retire(struct flight *flight)
{
    struct pace *pace = pace_of(flight->client, flight->priority);
    pace->flying -= flight->steps;
    if (!flight->paced_ns)
        return;
    uint64_t taken_ns = MAX(now_ns() - flight->paced_ns, 1);
    if (taken_ns > TARGET_NS)
        pace->window = MAX(MIN(pace->window, 2 * flight->steps * TARGET_NS / taken_ns), 1);
    else if (taken_ns < TARGET_NS / 2)
        pace->window = MIN(MAX(pace->window, widened(flight, taken_ns)), WIDEST_WINDOW);
}
