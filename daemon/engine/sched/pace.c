/* Limits how much work a client has on the device at each priority.
 *
 * The executor's window always applies. While other users want the device, so does a window of
 * steps, which adapts so that a submission takes about TARGET_NS: launched work cannot be
 * recalled. */
#include "daemon/engine/sched/internal.h"

enum { LEAST_WEIGHT = 8, FIRST_WINDOW = 2, WIDEST_WINDOW = 1 << 15, TARGET_NS = 20000000 };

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
    struct client *client = task->client;
    const struct pace *pace = pace_of(client, task->priority);
    if (client->paused || client->engine->throttled ||
        pace->weight >= client->exec.executor->window)
        return 0;
    if (!client->engine->contended)
        return UINT64_MAX;
    /* Half of it, so that the device has the next submission while one is retired. */
    return pace->steps < pace->window ? (pace->window + 1) / 2 : 0;
}

void pace_launch(struct submission *submission)
{
    struct work *work = &submission->work;
    struct pace *pace = pace_of(submission->client, work->priority);
    work->weight = MIN(MAX(work->weight, LEAST_WEIGHT), SEGMENT_STEPS);
    pace->weight += work->weight;
    pace->steps += work->steps;
    submission->paced_ns = submission->client->engine->contended && work->steps ? now_ns() : 0;
}

/* After a full segment, extrapolate from its time, so that a larger plan can run as one graph. */
static uint64_t widened(uint64_t steps, uint64_t taken_ns)
{
    return steps < SEGMENT_STEPS ? 4 * steps : steps * TARGET_NS / taken_ns;
}

void pace_retire(struct submission *submission)
{
    struct pace *pace = pace_of(submission->client, submission->work.priority);
    uint64_t steps = submission->work.steps;
    pace->weight -= submission->work.weight;
    pace->steps -= steps;
    if (!submission->paced_ns)
        return;
    uint64_t taken_ns = MAX(now_ns() - submission->paced_ns, 1);
    if (taken_ns > TARGET_NS)
        pace->window = MAX(MIN(pace->window, 2 * steps * TARGET_NS / taken_ns), 1);
    else if (taken_ns < TARGET_NS / 2)
        pace->window = MIN(MAX(pace->window, widened(steps, taken_ns)), WIDEST_WINDOW);
}
