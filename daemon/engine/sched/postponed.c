/* Puts off storing the temporaries of a fused map that have not been destroyed yet.
 *
 * A program often reads a formula's result while its variables still hold the temporaries, and
 * drops those just after. So the fused kernel leaves them unstored, and the client keeps tasks that
 * would compute them again from the same inputs. Those tasks are enqueued ahead of the first that
 * uses such a temporary or changes such an input. They are dropped once the temporaries are gone.
 *
 * Their own batch has completed, so they belong to whichever batch needs them. Cancelling that does
 * not stop them, and if one fails for want of memory, it only poisons its temporary. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

enum {
    MAX_GROUPS = 8,
    /* After tasks had to run after all, so many fused maps store everything, and twice as many each
     * further time. */
    FIRST_PAUSE = 16,
    LONGEST_PAUSE = 1 << 16,
};

struct postponed {
    struct postponed *next;
    struct task *tasks; /* They write nothing but the temporaries. */
};

bool client_may_postpone(const struct client *client)
{
    const struct postponed *group;
    size_t count;
    LL_COUNT(client->postponement.groups, group, count);
    /* It is too late to go ahead of tasks that have been enqueued, and these are in no queue yet.
     */
    return count < MAX_GROUPS && client->postponement.paused == 0 && !client->unadmitted;
}

/* A temporary has no memory, so the batch that destroyed it has nothing to wait for. */
static void end_destruction(struct buffer *buffer)
{
    struct batch *batch = buffer->destroy_batch;
    buffer->destroy_batch = NULL;
    if (batch)
        batch_release(batch);
}

/* Declares `access`. */
#define EACH_ACCESS(group)                                                                         \
    for (const struct task *task_ = (group)->tasks; task_; task_ = task_->next)                    \
        for (const struct access *access = task_->accesses;                                        \
             access < task_->accesses + task_->access_count; access++)

static bool is_temporary(const struct postponed *group, const struct buffer *buffer)
{
    EACH_ACCESS(group)
    if (access->buffer == buffer && access->mode != GPUTASK_READ)
        return true;
    return false;
}

void client_postpone(struct client *client, struct task *tasks)
{
    client->postponement.paused -= client->postponement.paused > 0;
    if (!tasks)
        return;
    struct postponed *group = must(malloc(sizeof *group));
    group->tasks = tasks;
    LL_PREPEND(client->postponement.groups, group);
    EACH_ACCESS(group)
    if (access->mode != GPUTASK_READ)
        end_destruction(access->buffer);
}

static void drop(struct client *client, struct postponed *group)
{
    LL_DELETE(client->postponement.groups, group);
    for (struct task *task = group->tasks, *next; task; task = next) {
        next = task->next;
        task_free(task);
    }
    free(group);
}

static struct task *take(struct client *client, struct postponed *group, struct task *taken)
{
    struct postponement *all = &client->postponement;
    all->paused = all->pause = MIN(MAX(2 * all->pause, FIRST_PAUSE), LONGEST_PAUSE);
    DL_CONCAT(taken, group->tasks);
    group->tasks = NULL;
    drop(client, group);
    return taken;
}

static bool conflicts(const struct postponed *group, const struct task *task)
{
    for (uint32_t i = 0; i < task->access_count; i++)
        EACH_ACCESS(group)
    if (access->buffer == task->accesses[i].buffer &&
        (access->mode != GPUTASK_READ || task->accesses[i].mode != GPUTASK_READ))
        return true;
    return false;
}

struct task *postponed_before(struct client *client, const struct task *task)
{
    struct postponed *group, *next;
    struct task *taken = NULL;
    LL_FOREACH_SAFE (client->postponement.groups, group, next)
        if (conflicts(group, task))
            taken = take(client, group, taken);
    return taken;
}

/* A loop that is still being recorded may use a temporary that has been destroyed. */
static bool is_needed(const struct postponed *group, const struct buffer *temporary)
{
    size_t uses = 0;
    EACH_ACCESS(group)
    uses += access->buffer == temporary;
    return temporary->owners > 0 || temporary->accesses > uses;
}

static bool is_wanted(const struct postponed *group)
{
    EACH_ACCESS(group)
    if (access->mode != GPUTASK_READ && is_needed(group, access->buffer))
        return true;
    return false;
}

void postponed_drop_unwanted(struct client *client)
{
    struct postponed *group, *next;
    LL_FOREACH_SAFE (client->postponement.groups, group, next)
        if (!client->owner || !is_wanted(group))
            drop(client, group);
}

struct task *postponed_review(struct client *client)
{
    struct postponed *group, *next;
    struct task *taken = NULL;
    postponed_drop_unwanted(client);
    LL_FOREACH_SAFE (client->postponement.groups, group, next) {
        bool loses_input = false;
        EACH_ACCESS(group)
        {
            loses_input |= access->buffer->owners == 0 && !is_temporary(group, access->buffer);
            if (access->mode != GPUTASK_READ)
                end_destruction(access->buffer);
        }
        if (loses_input)
            taken = take(client, group, taken);
    }
    return taken;
}
