/* Launches neighbouring maps as one kernel.
 *
 * Each map is a task of its own until the first one's turn. The worker then says how many of them
 * can be fused, and adds the launches of the fused map if its kernel has loaded. If those tasks
 * wait for nothing else, have no poisoned buffer and fit in memory together, the fused launches
 * take their place. Otherwise they run one by one, so fusion never delays or fails a task.
 *
 * A loop keeps the fused launches beside its body's tasks, and uses them from the next pass on. */
#include "daemon/engine/task/internal.h"

/* A map is one launch, or several that continue each other. */
struct neighbours {
    size_t maps, tasks;
    const void *runs[ENGINE_MAX_NEIGHBOURS];
    struct task *launches[ENGINE_MAX_NEIGHBOURS * FUSED_MAX_LAUNCHES];
    size_t ends[ENGINE_MAX_NEIGHBOURS]; /* Of each map's launches. */
};

/* A map counts only with its last launch. That may not be admitted yet. */
static bool add_neighbour(struct neighbours *list, struct task *task)
{
    const struct task *last = list->tasks ? list->launches[list->tasks - 1] : NULL;
    if (!task_is(task, TASK_LAUNCH))
        return false;
    if (last && launch_of(last)->continued) {
        if (task->number != last->number)
            return false;
    } else {
        if (!launch_of(task)->run || list->maps == ENGINE_MAX_NEIGHBOURS)
            return false;
        list->runs[list->maps] = launch_of(task)->run;
    }
    list->launches[list->tasks++] = task;
    if (!launch_of(task)->continued)
        list->ends[list->maps++] = list->tasks;
    return true;
}

// NOLINTBEGIN(clang-analyzer-core.*): the worker returns no more maps than it was offered.

/* Says how many of the neighbours belong together. It has no launches if there is no kernel yet. */
static void ask_worker(struct client *client, const struct neighbours *list, size_t holders,
                       struct fused *fused)
{
    struct session *session = session_of(client);
    uint64_t numbered = session->numbered;
    char *label = session->label;
    *fused = (struct fused){.maps = 1};
    session->label = NULL;
    session->fused = fused;
    const struct fusion_offer offer = {list->runs, list->maps, holders};
    if (list->maps > 1)
        fused->maps = client->engine->services.events->fuse(client->owner, &offer);
    session->fused = NULL;
    session->numbered = numbered;
    session->label = label;
    fused->tasks = list->maps ? list->ends[fused->maps - 1] : 1;
    /* Only the first map may have checks, and a report names it by its number. */
    if (fused->count)
        fused->launches[0]->number = list->launches[0]->number;
    for (size_t i = 0; fused->count && i < fused->tasks; i++)
        fused->counted += list->launches[i]->counted;
}

static void fused_clear(struct fused *fused)
{
    while (fused->count > 0)
        task_free(fused->launches[--fused->count]);
}

/* All at once, since the first launch must not run without the second. */
static enum outcome place_launches(struct turn *turn, const struct fused *fused)
{
    if (fused->count == 1)
        return place(turn, fused->launches[0], true);
    const struct task *first = fused->launches[0], *second = fused->launches[1];
    struct use uses[ENGINE_MAX_FUSED_USES];
    size_t count = 0;
    for (; count < first->access_count; count++)
        uses[count] = (struct use){first->accesses[count].buffer, GPUTASK_READ, NOT_PASSED, false};
    for (uint32_t i = 0; i < second->access_count; i++)
        if (second->accesses[i].replaces)
            uses[count++] =
                (struct use){second->accesses[i].buffer, GPUTASK_WRITE, NOT_PASSED, true};
    struct task *both =
        task_create(turn->client, &task_kinds[TASK_PLACEMENT], NULL, uses, count, 0);
    for (uint32_t i = 0; i < first->access_count; i++) {
        both->accesses[i].replaces = first->accesses[i].replaces;
        both->accesses[i].overwrites = first->accesses[i].overwrites;
    }
    enum outcome outcome = place(turn, both, true);
    task_free(both);
    return outcome;
}

void fused_emit(struct turn *turn, const struct fused *fused)
{
    for (size_t i = 0; i < fused->count; i++)
        launch_emit(turn, fused->launches[i]);
}

enum outcome fused_run(struct turn *turn, const struct fused *fused)
{
    enum outcome outcome = place_launches(turn, fused);
    failure_replace(&turn->task->failure, NULL);
    if (outcome == OUTCOME_DONE) {
        fused_emit(turn, fused);
        turn->client->exec.stats.tasks += fused->counted;
        turn->client->exec.stats.fused_maps += fused->maps;
    }
    return outcome;
}

static bool have_loaded(struct task *const *launches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!kernel_has_loaded(launch_of(launches[i])->kernel))
            return false;
    return true;
}

static void list_admitted(struct task *task, struct neighbours *list)
{
    const struct task *unadmitted = task->client->unadmitted;
    list->maps = list->tasks = 0;
    while (task && task != unadmitted && add_neighbour(list, task))
        task = task->next;
}

enum outcome launch_run(struct turn *turn, const struct task *task)
{
    if (!launch_of(task)->run || turn->client->exec.traced)
        return step_run(turn, task);
    struct neighbours list;
    struct fused fused;
    list_admitted(turn->task, &list);
    ask_worker(turn->client, &list, 0, &fused);
    struct task *last = list.launches[fused.tasks - 1];
    bool may =
        fused.count && have_loaded(list.launches, fused.tasks) && turn_may_absorb(turn, last);
    enum outcome outcome = may ? fused_run(turn, &fused) : OUTCOME_FAILED;
    if (outcome == OUTCOME_DONE)
        turn->absorbed = last;
    fused_clear(&fused);
    if (outcome != OUTCOME_FAILED)
        return outcome;
    /* The rest of these maps are not offered again, since parts are not worth compiling. */
    for (size_t i = 0; i < fused.tasks; i++)
        launch_of(list.launches[i])->run = NULL;
    return step_run(turn, task);
}

/* A loop has placed and holds only the buffers of its own tasks. And a poisoned temporary must fail
 * it, though the fused map would not use that buffer. */
static bool suits_loop(const struct fused *fused, struct task *const *launches)
{
    uint64_t stamp = next_stamp();
    for (size_t i = 0; i < fused->tasks; i++)
        for (uint32_t j = 0; j < launches[i]->access_count; j++) {
            if (launches[i]->accesses[j].buffer->storage.poison)
                return false;
            launches[i]->accesses[j].buffer->node.in_task.stamp = stamp;
        }
    for (size_t i = 0; i < fused->count; i++)
        for (uint32_t j = 0; j < fused->launches[i]->access_count; j++)
            if (fused->launches[i]->accesses[j].buffer->node.in_task.stamp != stamp)
                return false;
    return true;
}

/* Returns the number of tasks that it has dealt with. */
static size_t fuse_from(struct client *client, struct body *body, size_t first, size_t holders)
{
    struct neighbours list;
    struct fused fused;
    list.maps = list.tasks = 0;
    for (size_t i = first; i < body->tasks.count && add_neighbour(&list, body->tasks.items[i]);)
        i++;
    ask_worker(client, &list, holders, &fused);
    if (fused.count && suits_loop(&fused, list.launches)) {
        if (!body->fused)
            body->fused = must(calloc(body->tasks.count, sizeof *body->fused));
        body->fused[first] = fused;
    } else if (fused.count || fused.maps == 1) {
        fused_clear(&fused);
        for (size_t i = 0; list.maps && i < fused.tasks; i++)
            launch_of(list.launches[i])->run = NULL;
    }
    return fused.tasks;
}

// NOLINTEND(clang-analyzer-core.*)

void body_fuse(struct client *client, struct body *body, size_t holders)
{
    /* A longer body would be gone through in each of its many turns. */
    if (client->exec.traced || body->kernel || body->tasks.count > SEGMENT_STEPS ||
        body_does_nothing(body))
        return;
    for (size_t i = 0; i < body->tasks.count;) {
        if (task_is(body->tasks.items[i], TASK_LOOP))
            body_fuse(client, body_of(body->tasks.items[i++]), holders + 1);
        else
            i += body_fused(body, i) ? body->fused[i].tasks : fuse_from(client, body, i, holders);
    }
}

void body_unfuse(struct body *body)
{
    for (size_t i = 0; body->fused && i < body->tasks.count; i++)
        fused_clear(&body->fused[i]);
    free(body->fused);
}
