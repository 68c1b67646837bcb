/* Runs a plan: as one graph where it can, whatever its size in segments, and else task by task. */
#include "daemon/engine/task/internal.h"

/* Finding a graph's edges takes memory and time in the square of this. */
enum { MAX_NODES = 8192 };

/* A graph shows progress only at its end. */
static bool may_seem_stuck(const struct body *body)
{
    for (size_t i = 0; body->tasks.count > ACCOUNT_MAX_UNSEEN && i < body->tasks.count; i++)
        if (step_duration(body->tasks.items[i]) >= DURATION_SLOW)
            return true;
    return false;
}

static bool suits_whole_graph(struct turn *turn, const struct task *loop)
{
    const struct body *body = body_of(loop);
    return turn->client->exec.executor->uses_graphs && body->graphable && !body->has_loop &&
           body->pass_steps > 0 &&
           body->pass_steps <= MIN(MAX_NODES, turn->submission->most_steps) &&
           !(turn->work->exec->watched && may_seem_stuck(body)) &&
           placement_suits_all(turn->engine, loop);
}

static bool sign(struct plan *plan, size_t at, uint64_t word)
{
    VECTOR_RESERVE(&plan->signature, at + 1);
    bool same = at < plan->signature.count && plan->signature.items[at] == word;
    plan->signature.items[at] = word;
    return same;
}

/* Whether a run has the same buffers, addresses and scalars as the last. Stores its signature. */
static bool repeats(const struct task *run)
{
    const struct plan_task *given = plan_task_of(run);
    struct plan *plan = given->plan;
    size_t at = 0;
    bool same = sign(plan, at++, (uint64_t)run->priority);
    same &= sign(plan, at++, report_address(run));
    for (uint32_t i = 0; i < run->access_count; i++) {
        same &= sign(plan, at++, run->accesses[i].buffer->serial);
        same &= sign(plan, at++, run->accesses[i].buffer->storage.address);
    }
    for (uint32_t i = 0; i < given->variable_count; i++) {
        same &= sign(plan, at++, given->variables[i].number);
        same &= sign(plan, at++, given->variables[i].value);
    }
    same &= at == plan->signature.count;
    plan->signature.count = at;
    return same;
}

static enum outcome run_whole_graph(struct turn *turn, struct plan *plan)
{
    const struct task *loop = plan->loop;
    const struct body *body = body_of(loop);
    struct work *work = turn->work;
    segment_flush(work);
    enum outcome outcome = place(turn, loop, false);
    if (outcome != OUTCOME_DONE)
        return outcome;
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (!loop->accesses[i].buffer->is_gate)
            storage_touch(turn->segment, &task_buffer(loop, i)->storage, loop->accesses[i].mode);

    if (repeats(turn->task) && plan->graph) {
        work->weight += body->pass_steps;
        work->steps += body->pass_steps;
        work->silent += body->pass_steps;
    } else {
        for (size_t i = 0; i < body->tasks.count; i++)
            body->tasks.items[i]->kind->emit(turn, body->tasks.items[i]);
    }
    segment_flush_whole(work, loop->serial, &plan->graph);
    turn->client->exec.stats.tasks += body->counted;
    return OUTCOME_DONE;
}

/* While on, the recorded buffers are `bound` to those of this run. */
static void bind_buffers(const struct task *run, bool on)
{
    const struct plan_task *given = plan_task_of(run);
    const struct task *loop = given->plan->loop;
    for (uint32_t i = 0; i < given->rebound_count; i++) {
        uint32_t index = given->rebound[i];
        loop->accesses[index].buffer->bound = (on ? run : loop)->accesses[index].buffer;
    }
}

enum outcome plan_run(struct turn *turn, const struct task *run)
{
    struct plan *plan = plan_task_of(run)->plan;
    enum outcome outcome = OUTCOME_FAILED;
    bind_buffers(run, true);
    if (!run->cursor && suits_whole_graph(turn, plan->loop))
        outcome = run_whole_graph(turn, plan);
    if (outcome == OUTCOME_FAILED) {
        /* If there is no memory for all of it at once, there may still be for each task. */
        failure_replace(&turn->task->failure, NULL);
        outcome = cursor_run(turn, plan->loop);
    }
    bind_buffers(run, false);
    return outcome;
}
