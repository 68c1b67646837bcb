#include "daemon/engine/whole.h"

#include "daemon/engine/cursor.h"
#include "daemon/engine/emit.h"
#include "daemon/engine/likeness.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"

/* Finding a graph's edges takes memory and time in the square of this. */
enum { MAX_NODES = 8192 };

/* A graph shows progress only at its end, and where its outermost loop pauses. */
static bool may_seem_stuck(const struct body *body)
{
    if (body->has_loop)
        return true;
    for (size_t i = 0; body->tasks.count > ACCOUNT_MAX_UNSEEN && i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        if (task->kind == TASK_KERNEL &&
            timing_guess(task->kernel->timing, geometry_blocks(&task->launch.geometry)) >=
                DURATION_SLOW)
            return true;
    }
    return false;
}

bool whole_suits(struct turn *turn, const struct task *loop)
{
    if (turn->client->executor == GPUTASK_STREAM || !loop->body->graphable ||
        loop->body->nodes > MAX_NODES || (turn->engine->watched && may_seem_stuck(loop->body)))
        return false;
    /* Whether a spoiled buffer is replaced before it is used depends on the way through. */
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (loop->accesses[i].buffer->bound->spoiled)
            return false;
    return memory_could_hold(turn->engine, loop);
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
        flight->weight += body->nodes;
        flight->steps += body->nodes;
        flight->silent += body->nodes;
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

static void emit_loop(struct turn *turn, const struct task *loop,
                      struct device_loop_control *control)
{
    struct segment *segment = &turn->engine->segment;
    const struct body *body = loop->body;
    if (body_does_nothing(body))
        return;
    const struct buffer *condition = body->test ? body->test->accesses[0].buffer->bound : NULL;
    struct device_op *op = segment_step(turn->flight, DEVICE_LOOP, true, DURATION_LONG, NULL);
    op->loop = (struct device_loop){.condition = condition ? condition->address : 0,
                                    .condition_size = condition ? (uint32_t)condition->size : 0,
                                    .limit_fails = body->limit_fails,
                                    .may_pause = segment->parent == DEVICE_NO_PARENT,
                                    .limit = body->count,
                                    .tasks = body->counted,
                                    .control = control};
    emit_uses(segment, loop);

    uint32_t parent = segment->parent;
    segment->parent = (uint32_t)segment->body.list.count - 1;
    VECTOR_PUSH(&turn->task->cursor->graph_loops, (struct graph_loop){loop, segment->parent});
    for (size_t i = 0; i < body->tasks.count; i++) {
        if (body->tasks.items[i]->kind == TASK_LOOP)
            emit_loop(turn, body->tasks.items[i], control);
        else
            emit_placed(turn, body->tasks.items[i]);
    }
    segment->parent = parent;
}

enum outcome whole_run_loop(struct turn *turn, const struct task *loop,
                            struct device_loop_control *control)
{
    struct cursor *cursor = turn->task->cursor;
    enum outcome outcome = begin(turn, loop);
    if (outcome != OUTCOME_DONE)
        return outcome;
    cursor->graph_loops.count = 0;
    emit_loop(turn, loop, control);
    segment_seal(turn->flight);
    const struct steps *steps = &turn->engine->segment.body;
    const struct graph *graph =
        graph_run(turn->flight, hash_word(steps_hash_structure(steps), steps_hash_contents(steps)));
    for (size_t i = 0; i < cursor->graph_loops.count; i++)
        cursor->graph_loops.items[i].node = graph->node_of[cursor->graph_loops.items[i].node];
    segment_clear(turn->flight);
    return OUTCOME_DONE;
}
