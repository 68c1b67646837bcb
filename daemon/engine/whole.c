#include "daemon/engine/whole.h"

#include "daemon/engine/emit.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"

/* Finding a graph's edges takes memory and time in the square of this. */
enum { MAX_NODES = 8192 };

/* A graph shows progress only at its end. */
static bool may_seem_stuck(const struct body *body)
{
    for (size_t i = 0; body->tasks.count > ACCOUNT_MAX_UNSEEN && i < body->tasks.count; i++)
        if (emit_duration(body->tasks.items[i]) >= DURATION_SLOW)
            return true;
    return false;
}

bool whole_suits(struct turn *turn, const struct task *loop)
{
    const struct body *body = loop->body;
    return body->is_plan && !body->has_loop && body->graphable &&
           turn->client->executor != GPUTASK_STREAM &&
           body->pass_steps <= MIN(MAX_NODES, turn->flight->most_steps) &&
           !(turn->engine->watched && may_seem_stuck(body)) && memory_suits_all(turn->engine, loop);
}

static enum outcome begin(struct turn *turn, const struct task *loop)
{
    segment_flush(turn->flight);
    enum outcome outcome = memory_prepare(turn, loop, false);
    for (uint32_t i = 0; outcome == OUTCOME_DONE && i < loop->access_count; i++)
        if (!loop->accesses[i].buffer->is_gate)
            segment_touch(&turn->engine->segment, loop->accesses[i].buffer->bound,
                          loop->accesses[i].mode);
    return outcome;
}

enum outcome whole_run_plan(struct turn *turn)
{
    struct flight *flight = turn->flight;
    struct plan *plan = turn->task->plan;
    const struct body *body = plan->loop->body;
    enum outcome outcome = begin(turn, plan->loop);
    if (outcome != OUTCOME_DONE)
        return outcome;

    if (plan_repeats(turn->task) && plan->graph) {
        flight->weight += body->pass_steps;
        flight->steps += body->pass_steps;
        flight->silent += body->pass_steps;
        segment_seal(flight);
        graph_rerun(flight, plan->graph);
    } else {
        if (plan->graph)
            plan->graph->plan = NULL;
        plan->graph = NULL;
        for (size_t i = 0; i < body->tasks.count; i++)
            emit_placed(turn, body->tasks.items[i]);
        segment_seal(flight);
        plan->graph = graph_run(flight, plan->loop->serial);
        plan->graph->plan = plan;
    }
    segment_clear(flight);
    turn->client->stats.tasks += body->counted;
    return OUTCOME_DONE;
}
