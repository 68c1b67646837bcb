/* Launches the passes of a `while` loop before the host knows whether they are wanted.
 *
 * Reading the condition on the host costs a round trip for each pass. Instead, a small kernel tests
 * it on the device before each pass. Once the condition is false, that kernel sets a word that
 * turns off all the loop's later steps, and tells the host how many passes ran. The host launches a
 * group of passes in each submission, keeps two such submissions on the device, and stops when it
 * sees the report.
 *
 * The passes are ordinary steps, so they go to streams, chains or cached graphs like any others. */
#include <stdatomic.h>

#include "daemon/engine/task/internal.h"

enum { MAX_SUBMISSIONS = 2, MOST_STEPS = 256, MOST_UNTIMED_STEPS = 32 };

/* Passes that are turned off still take time. So a submission gets only 1/`share` of the passes
 * launched so far, but at least `least_steps`. Longer kernels keep the device busy with fewer. */
static const struct {
    uint64_t share, least_steps;
} growth[] = {
    [DURATION_BRIEF] = {4, 32},
    [DURATION_LONG] = {16, 16},
    [DURATION_UNKNOWN] = {UINT64_MAX, 16},
};

struct lookahead {
    size_t references;
    struct task *placement; /* Never run. It has the loop's accesses, and last that of `state`. */
    struct buffer *state;   /* A device_loop_state. */
    struct block *report;
    uint64_t launched;                         /* Passes. */
    uint64_t pass_tasks;                       /* What one pass counts for in the statistics. */
    uint64_t pass_fused_maps[MAX_SUBMISSIONS]; /* For each submission, oldest first. */
    unsigned submissions;
    bool confirmed;      /* One of its submissions has ended. */
    struct task *waiter; /* To be made ready when a submission ends. */
};

static uint64_t read_report(const struct lookahead *lookahead)
{
    return atomic_load((_Atomic uint64_t *)host_pointer(lookahead->report));
}

/* Whether every step of a body can be turned off, and none is slow enough to hide a round trip. */
static bool can_turn_off(const struct turn *turn, const struct body *body, enum duration *longest)
{
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        if (task_is(task, TASK_LOOP)) {
            if (!body_does_nothing(body_of(task)) &&
                (body_of(task)->test || !can_turn_off(turn, body_of(task), longest)))
                return false;
        } else if (swap_is_deferred(turn, task)) {
            continue;
        } else if (step_duration(task) == DURATION_SLOW ||
                   (task_is(task, TASK_LAUNCH) && !launch_of(task)->kernel->function->guarded)) {
            return false;
        } else {
            *longest = MAX(*longest, step_duration(task));
        }
    }
    return true;
}

/* How many of the `left` passes to launch now: a power of two, so that graphs are reused. */
static uint64_t group_size(const struct turn *turn, const struct task *loop, uint64_t launched,
                           uint64_t left)
{
    const struct body *body = body_of(loop);
    uint64_t steps = body->pass_steps + 1, most = MIN(MOST_STEPS, turn->submission->most_steps);
    enum duration longest = DURATION_BRIEF;
    if (left == 0 || !turn->client->exec.executor->uses_graphs || !body->graphable ||
        steps > most || !can_turn_off(turn, body, &longest) ||
        !placement_suits_all(turn->engine, loop))
        return 0;
    if (longest == DURATION_UNKNOWN && !work_is_sampled(turn->work))
        longest = DURATION_BRIEF;
    if (longest == DURATION_UNKNOWN && steps > MOST_UNTIMED_STEPS)
        return 0;
    uint64_t wanted = MAX(launched / growth[longest].share * steps, growth[longest].least_steps);
    uint64_t count = 1;
    while (2 * count * steps <= MIN(wanted, most))
        count *= 2;
    return MIN(count, left);
}

static struct lookahead *create(struct client *client, const struct task *loop,
                                struct block *report)
{
    struct task *placement = loop_placement(client, loop, 0, sizeof(struct device_loop_state));
    struct lookahead *lookahead = must(malloc(sizeof *lookahead));
    *lookahead = (struct lookahead){.references = 1,
                                    .placement = placement,
                                    .state = placement->accesses[loop->access_count].buffer,
                                    .report = report,
                                    .pass_tasks = body_pass_tasks(body_of(loop))};
    atomic_store((_Atomic uint64_t *)host_pointer(report), 0);
    return lookahead;
}

void lookahead_release(struct lookahead *lookahead)
{
    if (--lookahead->references > 0)
        return;
    host_give(&lookahead->state->engine->host, lookahead->report);
    task_free(lookahead->placement);
    free(lookahead);
}

/* Returns how many of its maps were fused. */
static uint64_t emit_body(struct turn *turn, const struct body *body, struct swaps **swaps)
{
    uint64_t fused_maps = 0;
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        const struct fused *fused = body_fused(body, i);
        if (fused) {
            fused_emit(turn, fused);
            fused_maps += fused->maps;
            i += fused->tasks - 1;
        } else if (swap_is_deferred(turn, task)) {
            swap_defer(turn, swaps, task);
        } else if (!task_is(task, TASK_LOOP)) {
            task->kind->emit(turn, task);
        } else if (!body_does_nothing(body_of(task))) {
            for (uint64_t pass = 0; pass < body_of(task)->count; pass++)
                fused_maps += emit_body(turn, body_of(task), swaps);
        }
    }
    return fused_maps;
}

/* For passes that were turned off. */
static void undo_swaps(const struct turn *turn, const struct body *body, struct swaps **swaps,
                       uint64_t passes)
{
    for (; passes > 0; passes--)
        for (size_t i = body->tasks.count; i-- > 0;) {
            const struct task *task = body->tasks.items[i];
            if (swap_is_deferred(turn, task))
                swap_defer(turn, swaps, task);
            else if (task_is(task, TASK_LOOP) && !body_does_nothing(body_of(task)))
                undo_swaps(turn, body_of(task), swaps, body_of(task)->count);
        }
}

static void emit_test(struct turn *turn, struct storage *condition, struct lookahead *lookahead)
{
    struct storage *state = &lookahead->state->storage;
    const gputask_geometry geometry = gputask_threads(1, 1);
    const struct device_loop_test test = {state->address, condition->address,
                                          lookahead->report->address, (uint32_t)condition->size,
                                          lookahead->launched++ == 0};
    segment_kernel(turn->work, turn->work->exec->device->loop_test, &geometry, &test, sizeof test,
                   DURATION_BRIEF, NULL);
    storage_use(turn->segment, condition, GPUTASK_READ);
    storage_use(turn->segment, state, GPUTASK_WRITE);
}

/* For the `count` passes from number `id` on. */
static void retire_passes(struct submission *submission, const struct follow_up *passes)
{
    struct lookahead *lookahead = passes->context;
    uint64_t report = read_report(lookahead), first = passes->id, end = first + passes->count;
    uint64_t ran = (report ? MAX(MIN(report - 1, end), first) : end) - first;
    submission->work.untimed = ran == 0;
    submission->client->exec.stats.tasks += ran * lookahead->pass_tasks;
    submission->client->exec.stats.fused_maps += ran * lookahead->pass_fused_maps[0];
    lookahead->pass_fused_maps[0] = lookahead->pass_fused_maps[1];
    lookahead->confirmed = true;
    lookahead->submissions--;
    if (lookahead->waiter)
        ready_push(lookahead->waiter);
    lookahead->waiter = NULL;
    lookahead_release(lookahead);
}

static void emit_passes(struct turn *turn, const struct task *loop, struct lookahead *lookahead,
                        struct swaps **swaps, uint64_t count)
{
    VECTOR_PUSH(
        &turn->submission->follow_ups,
        (struct follow_up){retire_passes, lookahead->launched, count, .context = lookahead});
    lookahead->references++;
    lookahead->submissions++;
    turn->guard = lookahead->state;
    for (uint64_t i = 0; i < count; i++) {
        emit_test(turn, &task_buffer(body_of(loop)->test, 0)->storage, lookahead);
        lookahead->pass_fused_maps[lookahead->submissions - 1] =
            emit_body(turn, body_of(loop), swaps);
    }
    turn->guard = NULL;
}

static enum outcome suspend(struct turn *turn, struct lookahead *lookahead)
{
    lookahead->waiter = turn->task;
    return OUTCOME_SUSPENDED;
}

static enum outcome launch_group(struct turn *turn, const struct task *loop,
                                 struct lookahead **current, struct swaps **swaps, uint64_t count)
{
    if (!*current) {
        struct block *report = NULL;
        enum outcome outcome = place_block(turn, loop, sizeof(uint64_t), &report);
        if (outcome != OUTCOME_DONE)
            return outcome;
        *current = create(turn->client, loop, report);
    }
    struct lookahead *lookahead = *current;
    enum outcome outcome = place(turn, lookahead->placement, lookahead->launched == 0);
    if (outcome != OUTCOME_DONE)
        return outcome;
    emit_passes(turn, loop, lookahead, swaps, count);
    loop_kernel_count(turn, loop, count);
    /* Many loops end within their first submission, so the second waits for that. */
    return lookahead->confirmed && lookahead->submissions < MAX_SUBMISSIONS
               ? OUTCOME_UNFINISHED
               : suspend(turn, lookahead);
}

enum outcome lookahead_advance(struct turn *turn, const struct task *loop,
                               struct lookahead **lookahead, struct swaps **swaps, uint64_t *passes,
                               bool *ended)
{
    uint64_t launched = *lookahead ? (*lookahead)->launched : 0;
    uint64_t report = *lookahead ? read_report(*lookahead) : 0;
    uint64_t left = body_of(loop)->count - *passes - launched;
    uint64_t count =
        report || loop_kernel_suits(turn, loop, left) ? 0 : group_size(turn, loop, launched, left);
    if (count) {
        enum outcome outcome = submission_is_full(turn->submission)
                                   ? OUTCOME_UNFINISHED
                                   : launch_group(turn, loop, lookahead, swaps, count);
        if (outcome != OUTCOME_FAILED)
            return outcome;
        /* There is no memory for the whole body at once, but there may be for each task. */
        failure_replace(&turn->task->failure, NULL);
    }
    *ended = report != 0;
    if (!*lookahead)
        return OUTCOME_DONE;
    if (!report && (*lookahead)->submissions > 0)
        return suspend(turn, *lookahead);
    uint64_t ran = report ? MIN(report - 1, launched) : launched;
    *passes += ran;
    if (*swaps)
        undo_swaps(turn, body_of(loop), swaps, launched - ran);
    lookahead_release(*lookahead);
    *lookahead = NULL;
    return OUTCOME_DONE;
}
