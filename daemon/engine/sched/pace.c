/* Keeps little on the device while other users want it, since throttling cannot take back what has
 * been launched. Each client has a window of steps, which follows how long its submissions take. */
#include "daemon/engine/sched/internal.h"

enum { FIRST_WINDOW = 2, WIDEST_WINDOW = 1 << 15, TARGET_NS = 20000000 };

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
    /* Half of it, so that the device has the next submission while one is retired. */
    return pace->steps < pace->window ? (pace->window + 1) / 2 : 0;
}

void pace_launch(struct submission *submission)
{
    const struct work *work = &submission->work;
    pace_of(submission->client, work->priority)->steps += work->steps;
    submission->paced_ns = submission->client->engine->contended && work->steps ? now_ns() : 0;
}

/* A full segment shows how large a plan may be, which no submission can grow to by doubling. */
static uint64_t widened(uint64_t steps, uint64_t taken_ns)
{
    return steps < SEGMENT_STEPS ? 4 * steps : steps * TARGET_NS / taken_ns;
}

void pace_retire(struct submission *submission)
{
    struct pace *pace = pace_of(submission->client, submission->work.priority);
    uint64_t steps = submission->work.steps;
    pace->steps -= steps;
    if (!submission->paced_ns)
        return;
    uint64_t taken_ns = MAX(now_ns() - submission->paced_ns, 1);
    if (taken_ns > TARGET_NS)
        pace->window = MAX(MIN(pace->window, 2 * steps * TARGET_NS / taken_ns), 1);
    else if (taken_ns < TARGET_NS / 2)
        pace->window = MIN(MAX(pace->window, widened(steps, taken_ns)), WIDEST_WINDOW);
}
