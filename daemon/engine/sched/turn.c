/* A client's turn: its ready tasks become the steps of one submission. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

static enum outcome advance(struct turn *turn)
{
    struct task *task = turn->task;
    const struct task_kind *kind = task->kind;
    if (kind->check && (task->failure = kind->check(task)))
        return OUTCOME_FAILED;
    enum outcome outcome = task->has_checks ? checks_reserve(turn) : OUTCOME_DONE;
    return outcome == OUTCOME_DONE && kind->run ? kind->run(turn, task) : outcome;
}

/* The task after the turn's, and after those that it has absorbed. */
static const struct task *end_of_work(const struct turn *turn)
{
    return (turn->absorbed ? turn->absorbed : turn->task)->next;
}

/* Runs the turn's task, and records it in the submission. Even one that fails may add steps. */
static enum outcome append(struct turn *turn)
{
    struct submission *submission = turn->submission;
    struct task *task = turn->task;
    uint64_t steps = submission->work.steps;
    size_t follow_ups = submission->follow_ups.count;
    enum outcome outcome = advance(turn);
    bool has_steps = submission->work.steps > steps;
    for (const struct task *end = end_of_work(turn); task != end; task = task->next) {
        if (turn->engine->reports.used && has_steps && !task->harmless) {
            task->kept_by++;
            VECTOR_PUSH(&submission->kept,
                        (struct kept_task){task, follow_ups, submission->follow_ups.count});
        }
        if ((outcome != OUTCOME_FAILED && outcome != OUTCOME_PARKED) || (task->cursor && has_steps))
            manifest_add(&submission->manifest, task);
    }
    return outcome;
}

static void finish(struct turn *turn)
{
    const struct task *end = end_of_work(turn);
    if (turn->absorbed)
        absorbed_withdraw(turn->task, turn->absorbed);
    turn->absorbed = NULL;
    for (struct task *task = turn->task, *next; task != end; task = next) {
        next = task->next;
        if (task->cuts && turn->submission)
            turn->submission->closed = true;
        task_finish(task);
    }
}

static void dispose(struct turn *turn, enum outcome outcome)
{
    struct task *task = turn->task;
    switch (outcome) {
    case OUTCOME_FAILED:
        if (task->kind->refuse)
            task->kind->refuse(task);
        /* fall through */
    case OUTCOME_DONE:
        finish(turn);
        break;
    case OUTCOME_PARKED:
        ready_park(task, turn->aside);
        turn->aside = NULL;
        break;
    case OUTCOME_UNFINISHED:
        turn->submission->closed = true;
        ready_insert(task, next_stamp());
        break;
    case OUTCOME_AWAITING:
        turn->submission->awaiter = task;
        /* fall through */
    case OUTCOME_SUSPENDED:
        turn->submission->closed = true;
        task->state = TASK_AWAITING;
        break;
    case OUTCOME_STARVED:
        task->state = TASK_STARVED;
        break;
    }
}

static bool can_append(const struct submission *submission, const struct task *task)
{
    return !submission_is_full(submission) && submission->batch == task->batch &&
           submission->work.priority == task->priority &&
           !(task->alone && submission->work.weight > 0);
}

void turn_take(struct client *client)
{
    struct engine *engine = client->engine;
    struct turn turn = {
        .engine = engine, .client = client, .segment = &engine->device.exec.segment};
    while (client->ready.count) {
        struct task *task = turn.task = client->ready.items[0].task;
        if (!task->failure) {
            if (turn.submission ? !can_append(turn.submission, task) : pace_room(task) == 0)
                break;
            if (!turn.submission) {
                turn.submission = submission_open(task);
                turn.work = &turn.submission->work;
            }
        }
        heap_pop(&client->ready);
        dispose(&turn, task->failure ? OUTCOME_FAILED : append(&turn));
        if (client->savers.count | client->deferred.count)
            ready_recall(client);
    }
    if (turn.submission)
        submission_launch(turn.submission);
    DL_DELETE2(engine->turns, client, prev_turn, next_turn);
    client->prev_turn = NULL;
    engine->wanting |= engine->throttled && client->ready.count && !client->paused;
}
