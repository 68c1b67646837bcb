#include "daemon/engine/cursor.h"

#include <inttypes.h>

#include "daemon/engine/emit.h"
#include "daemon/engine/exchange.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"
#include "daemon/engine/whole.h"

bool cursor_awaits(const struct cursor *cursor)
{
    return cursor->awaits != AWAITS_NOTHING;
}

void cursor_free(struct task *task)
{
    struct cursor *cursor = task->cursor;
    if (cursor->verdict)
        host_give(task->client->engine, cursor->verdict, sizeof(union verdict));
    if (cursor->lookahead)
        lookahead_release(cursor->lookahead);
    free(cursor);
}

static enum outcome clear_verdict(struct turn *turn, const struct task *task,
                                  union verdict **verdict)
{
    struct cursor *cursor = turn->task->cursor;
    if (!cursor->verdict) {
        enum outcome outcome = host_take(turn, task, sizeof **verdict, &cursor->verdict);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }
    *verdict = memset(host_memory(cursor->verdict), 0, sizeof **verdict);
    return OUTCOME_DONE;
}

/* For a step that has just been emitted with this outcome. */
static enum outcome await(struct cursor *cursor, enum outcome outcome, enum awaits what,
                          const struct task *task)
{
    if (outcome != OUTCOME_DONE)
        return outcome;
    cursor->awaits = what;
    cursor->awaited = task;
    return OUTCOME_AWAITING;
}

static enum outcome reach_limit(struct turn *turn, const struct task *loop)
{
    struct error error;
    error_set(&error, GPUTASK_FAILED,
              "the loop reached its limit of %" PRIu64 " passes, and its condition still holds",
              loop->body->count);
    return turn_fail(turn, loop, &error);
}

static enum outcome judge(struct turn *turn, struct cursor *cursor)
{
    const union verdict *verdict = host_memory(cursor->verdict);
    enum awaits awaits = cursor->awaits;
    cursor->awaits = AWAITS_NOTHING;

    if (awaits == AWAITS_STATUS) {
        struct error error;
        if (!routine_check_status(&routines[cursor->awaited->call->routine], verdict->status,
                                  &error))
            return turn_fail(turn, cursor->awaited, &error);
    }
    if (awaits == AWAITS_CONDITION) {
        struct frame *frame = &cursor->frames[cursor->depth - 1];
        const struct body *body = frame->loop->body;
        frame->tested = verdict->condition && frame->passes < body->count;
        if (verdict->condition && !frame->tested && body->limit_fails)
            return reach_limit(turn, frame->loop);
        cursor->depth -= !frame->tested;
    }
    return OUTCOME_DONE;
}

static enum outcome start_loop(struct turn *turn, struct cursor *cursor, const struct task *loop)
{
    const struct body *body = loop->body;
    if (body_does_nothing(body))
        return OUTCOME_DONE;
    if (whole_suits(turn, loop)) {
        enum outcome outcome = whole_run_plan(turn);
        if (outcome != OUTCOME_FAILED)
            return outcome;
        /* There is no memory for all of it at once, but there may be for each task. */
        failure_replace(&turn->task->failure, NULL);
    }
    cursor->frames[cursor->depth++] = (struct frame){.loop = loop, .index = body->tasks.count};
    cursor->stepwise = true;
    return OUTCOME_DONE;
}

/* A failed check drops the loop's snapshots that are on their way. So the loop waits for each, lest
 * a later pass cost it one that is good. */
static enum outcome save(struct turn *turn, const struct task *task)
{
    enum outcome outcome = exchange_save(turn, task);
    return outcome == OUTCOME_DONE && turn->task->report ? OUTCOME_AWAITING : outcome;
}

static enum outcome start(struct turn *turn, struct cursor *cursor, const struct task *task)
{
    if (task->kind == TASK_LOOP)
        return start_loop(turn, cursor, task);
    if (task->kind == TASK_SAVE)
        return save(turn, task);
    if (task->kind != TASK_CALL)
        return emit(turn, task);
    if (!routine_has_status(&routines[task->call->routine]))
        return emit_call(turn, task, NULL);
    union verdict *verdict;
    enum outcome outcome = clear_verdict(turn, task, &verdict);
    if (outcome == OUTCOME_DONE)
        outcome = emit_call(turn, task, &verdict->status);
    return await(cursor, outcome, AWAITS_STATUS, task);
}

static enum outcome test_condition(struct turn *turn, struct cursor *cursor,
                                   const struct task *loop)
{
    union verdict *verdict;
    enum outcome outcome = clear_verdict(turn, loop, &verdict);
    if (outcome == OUTCOME_DONE)
        outcome = memory_prepare(turn, loop->body->test, false);
    if (outcome == OUTCOME_DONE) {
        struct buffer *condition = loop->body->test->accesses[0].buffer->bound;
        emit_transfer(turn->flight, condition, 0, condition->size, cursor->verdict->address, false);
    }
    return await(cursor, outcome, AWAITS_CONDITION, loop);
}

/* For a `while` loop between two passes. */
static enum outcome go_round(struct turn *turn, struct cursor *cursor, struct frame *frame)
{
    bool ended;
    enum outcome outcome =
        lookahead_advance(turn, frame->loop, &cursor->lookahead, &frame->passes, &ended);
    if (outcome != OUTCOME_DONE)
        return outcome;
    cursor->depth -= ended;
    return ended ? OUTCOME_DONE : test_condition(turn, cursor, frame->loop);
}

/* Moves on in the innermost loop. */
static enum outcome step(struct turn *turn, struct cursor *cursor)
{
    struct frame *frame = &cursor->frames[cursor->depth - 1];
    const struct body *body = frame->loop->body;
    if (frame->index < body->tasks.count) {
        cursor->next = body->tasks.items[frame->index++];
        return OUTCOME_DONE;
    }
    if (body->test && !frame->tested)
        return go_round(turn, cursor, frame);
    if (frame->passes == body->count) {
        cursor->depth--;
        return OUTCOME_DONE;
    }
    /* Segments that begin with a pass have the same structure again and again. */
    if (turn->flight->weight > 0 && turn->flight->weight + body->pass_steps > SEGMENT_TASKS)
        return OUTCOME_UNFINISHED;
    frame->passes++;
    frame->index = 0;
    frame->tested = false;
    return OUTCOME_DONE;
}

static enum outcome run(struct turn *turn, struct cursor *cursor)
{
    enum outcome outcome = cursor_awaits(cursor) ? judge(turn, cursor) : OUTCOME_DONE;
    while (outcome == OUTCOME_DONE && (cursor->next || cursor->depth > 0)) {
        if (!cursor->next) {
            outcome = step(turn, cursor);
        } else if (flight_is_full(turn->flight)) {
            outcome = OUTCOME_UNFINISHED;
        } else {
            outcome = start(turn, cursor, cursor->next);
            if (outcome != OUTCOME_PARKED)
                cursor->next = NULL;
        }
    }
    return outcome;
}

/* A loop fails as a whole, but the device orders later tasks only after those of its steps that
 * they depend on. So while a check may still fail it, it holds its buffers until all steps have
 * run. */
static enum outcome await_all_steps(struct turn *turn)
{
    const struct task *task = turn->task;
    task->cursor->stepwise = false;
    segment_flush(turn->flight);
    for (uint32_t i = 0; i < task->access_count; i++)
        flight_await_buffer(turn->flight, task->accesses[i].buffer, GPUTASK_READ);
    return OUTCOME_AWAITING;
}

enum outcome cursor_advance(struct turn *turn)
{
    struct task *task = turn->task;
    if (!task->cursor) {
        task->cursor = must(calloc(1, sizeof *task->cursor));
        task->cursor->next = task->plan ? task->plan->loop : task;
    }
    if (task->plan)
        plan_bind(task, true);
    enum outcome outcome = run(turn, task->cursor);
    if (task->plan)
        plan_bind(task, false);
    if (outcome == OUTCOME_DONE && task->cursor->stepwise && turn->engine->checks.used)
        return await_all_steps(turn);
    return outcome;
}
