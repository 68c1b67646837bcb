/* Goes through the tasks that take more than one turn, or that the host must judge: loops, runs of
 * plans, and calls that have a status. Such a task keeps all its buffers until its last step is
 * launched and known to be sound, and fails as a whole. Its cursor says how far it has come. */
#include <inttypes.h>

#include "daemon/engine/task/internal.h"

struct cursor {
    const struct task *next; /* To be started, or NULL to look in the innermost loop. */
    bool has_looped;         /* And has not waited for all those steps since. */
    size_t depth;
    struct frame {
        const struct task *loop;
        uint64_t passes; /* Begun. */
        size_t index;    /* Of the next task in this pass. */
        bool tested;     /* The condition holds for the next pass. */
        bool stepwise;   /* There was no memory for its loop kernel. */
    } frames[ENGINE_MAX_DEPTH + 1];
    struct lookahead *lookahead; /* Of the innermost loop, while it has passes launched ahead. */
    struct swaps *swaps;

    judge *judge; /* NULL unless a verdict is on its way. */
    const struct task *judged;
    struct block *verdict;
    struct loop_code *launched; /* The loop kernel that the verdict is from, if any. */
};

bool cursor_awaits(const struct task *task)
{
    return task->cursor && task->cursor->judge;
}

void cursor_free(struct task *task)
{
    struct cursor *cursor = task->cursor;
    if (!cursor)
        return;
    host_give(&task->client->engine->host, cursor->verdict);
    if (cursor->lookahead)
        lookahead_release(cursor->lookahead);
    free(cursor->swaps);
    free(cursor);
}

enum outcome cursor_verdict(struct turn *turn, const struct task *task, union verdict **verdict)
{
    struct cursor *cursor = turn->task->cursor;
    enum outcome outcome = place_block(turn, task, sizeof **verdict, &cursor->verdict);
    if (outcome == OUTCOME_DONE)
        *verdict = memset(host_pointer(cursor->verdict), 0, sizeof **verdict);
    return outcome;
}

enum outcome cursor_await(struct turn *turn, enum outcome outcome, const struct task *task,
                          judge *judge_it)
{
    if (outcome != OUTCOME_DONE)
        return outcome;
    turn->task->cursor->judge = judge_it;
    turn->task->cursor->judged = task;
    return OUTCOME_AWAITING;
}

enum outcome loop_step(struct turn *turn, const struct task *loop)
{
    struct cursor *cursor = turn->task->cursor;
    if (body_does_nothing(body_of(loop)))
        return OUTCOME_DONE;
    cursor->frames[cursor->depth++] = (struct frame){loop, .index = body_of(loop)->tasks.count};
    cursor->has_looped = true;
    if (!body_of(loop)->test)
        loop_kernel_count(turn, loop, body_of(loop)->count);
    return OUTCOME_DONE;
}

static enum outcome judge_condition(struct turn *turn, const struct task *loop,
                                    const union verdict *verdict)
{
    struct cursor *cursor = turn->task->cursor;
    struct frame *frame = &cursor->frames[cursor->depth - 1];
    const struct body *body = body_of(loop);
    frame->tested = verdict->condition && frame->passes < body->count;
    if (verdict->condition && !frame->tested && body->limit_fails) {
        struct error error;
        error_set(&error, GPUTASK_FAILED,
                  "the loop reached its limit of %" PRIu64 " passes, and its condition still holds",
                  body->count);
        return turn_fail(turn, loop, &error);
    }
    cursor->depth -= !frame->tested;
    loop_kernel_count(turn, loop, frame->tested);
    return OUTCOME_DONE;
}

static enum outcome test_on_host(struct turn *turn, const struct task *loop)
{
    const struct task *test = body_of(loop)->test;
    struct storage *condition = &task_buffer(test, 0)->storage;
    union verdict *verdict = NULL;
    enum outcome outcome = cursor_verdict(turn, loop, &verdict);
    if (outcome == OUTCOME_DONE)
        outcome = place(turn, test, false);
    if (outcome == OUTCOME_DONE)
        storage_transfer(turn->work, condition, 0, condition->size, (uintptr_t)verdict, false);
    return cursor_await(turn, outcome, loop, judge_condition);
}

/* For a `while` loop between two passes. */
static enum outcome go_round(struct turn *turn, struct cursor *cursor, struct frame *frame)
{
    bool ended;
    enum outcome outcome = lookahead_advance(turn, frame->loop, &cursor->lookahead, &cursor->swaps,
                                             &frame->passes, &ended);
    if (outcome != OUTCOME_DONE)
        return outcome;
    cursor->depth -= ended;
    return ended ? OUTCOME_DONE : test_on_host(turn, frame->loop);
}

static enum outcome judge_passes(struct turn *turn, const struct task *loop,
                                 const union verdict *verdict)
{
    struct cursor *cursor = turn->task->cursor;
    struct frame *frame = &cursor->frames[cursor->depth - 1];
    const struct gputask_passes_run run = verdict->run;
    frame->passes +=
        loop_kernel_finish(turn, loop, body_of(loop)->count - frame->passes, run, cursor->launched);
    frame->tested = false;
    cursor->depth -= run.ended != 0;
    return OUTCOME_DONE;
}

static enum outcome run_in_kernel(struct turn *turn, struct frame *frame, uint64_t left)
{
    union verdict *verdict = NULL;
    if (submission_is_full(turn->submission))
        return OUTCOME_UNFINISHED;
    enum outcome outcome = cursor_verdict(turn, frame->loop, &verdict);
    if (outcome == OUTCOME_DONE)
        outcome = loop_kernel_launch(turn, frame->loop, left, &verdict->run,
                                     &turn->task->cursor->launched);
    if (outcome != OUTCOME_FAILED)
        return cursor_await(turn, outcome, frame->loop, judge_passes);
    /* There may still be memory for each task. */
    failure_replace(&turn->task->failure, NULL);
    frame->stepwise = true;
    return OUTCOME_DONE;
}

static enum outcome take_next(struct turn *turn, struct cursor *cursor, struct frame *frame)
{
    const struct body *body = body_of(frame->loop);
    const struct fused *fused = body_fused(body, frame->index);
    if (fused && submission_is_full(turn->submission))
        return OUTCOME_UNFINISHED;
    enum outcome outcome = fused ? fused_run(turn, fused) : OUTCOME_FAILED;
    if (outcome == OUTCOME_DONE)
        frame->index += fused->tasks;
    if (outcome != OUTCOME_FAILED)
        return outcome;
    cursor->next = body->tasks.items[frame->index++];
    return OUTCOME_DONE;
}

/* Moves on in the innermost loop. */
static enum outcome move_on(struct turn *turn, struct cursor *cursor)
{
    struct frame *frame = &cursor->frames[cursor->depth - 1];
    const struct body *body = body_of(frame->loop);
    if (frame->index < body->tasks.count)
        return take_next(turn, cursor, frame);
    uint64_t left = body->count - frame->passes;
    if (!cursor->lookahead && !frame->stepwise && loop_kernel_suits(turn, frame->loop, left))
        return run_in_kernel(turn, frame, left);
    if (body->test && !frame->tested)
        return go_round(turn, cursor, frame);
    if (left == 0) {
        cursor->depth--;
        return OUTCOME_DONE;
    }
    /* Segments that begin with a pass have the same structure again and again. */
    if (turn->work->weight > 0 && turn->work->weight + body->pass_steps > SEGMENT_STEPS)
        return OUTCOME_UNFINISHED;
    frame->passes++;
    frame->index = 0;
    frame->tested = false;
    return OUTCOME_DONE;
}

/* A loop fails as a whole, but the device orders later tasks only after those of its steps that
 * they depend on. So while a check may still fail it, it keeps its buffers until all its steps have
 * run. */
static enum outcome await_all_steps(struct turn *turn)
{
    const struct task *task = turn->task;
    task->cursor->has_looped = false;
    segment_flush(turn->work);
    for (uint32_t i = 0; i < task->access_count; i++)
        work_await_node(turn->work, &task->accesses[i].buffer->node, GPUTASK_READ);
    return OUTCOME_AWAITING;
}

enum outcome cursor_run(struct turn *turn, const struct task *task)
{
    if (!turn->task->cursor) {
        turn->task->cursor = must(calloc(1, sizeof(struct cursor)));
        turn->task->cursor->next = task;
    }
    struct cursor *cursor = turn->task->cursor;
    enum outcome outcome = OUTCOME_DONE;
    /* The loop has an access to each buffer, and so has the placement of its lookahead. */
    if (task_is(turn->task, TASK_LOOP))
        body_fuse(turn->client, body_of(task), 1 + (cursor->lookahead && cursor->depth == 1));
    swaps_apply(cursor->swaps);
    if (cursor->judge)
        outcome = cursor->judge(turn, cursor->judged, host_pointer(cursor->verdict));
    cursor->judge = NULL;
    while (outcome == OUTCOME_DONE && (cursor->next || cursor->depth > 0)) {
        if (!cursor->next) {
            outcome = move_on(turn, cursor);
        } else if (submission_is_full(turn->submission)) {
            outcome = OUTCOME_UNFINISHED;
        } else {
            outcome = swap_is_deferred(turn, cursor->next)
                          ? swap_step(turn, &cursor->swaps, cursor->next)
                          : cursor->next->kind->step(turn, cursor->next);
            if (outcome != OUTCOME_PARKED)
                cursor->next = NULL;
        }
    }
    if (outcome == OUTCOME_DONE)
        outcome = swaps_settle(turn, cursor->swaps);
    swaps_withdraw(cursor->swaps);
    if (outcome == OUTCOME_DONE && cursor->has_looped && turn->engine->reports.used)
        return await_all_steps(turn);
    return outcome;
}
