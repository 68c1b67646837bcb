#include "daemon/engine/turn.h"

#include "daemon/engine/acquire.h"
#include "daemon/engine/cursor.h"
#include "daemon/engine/emit.h"
#include "daemon/engine/exchange.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/record.h"
#include "daemon/engine/state.h"

enum outcome turn_fail(struct turn *turn, const struct task *task, const struct error *error)
{
    turn->task->failure = task_failure(task, error);
    return OUTCOME_FAILED;
}

static bool has_status(const struct task *task)
{
    return task->kind == TASK_CALL && routine_has_status(&routines[task->call->routine]);
}

static enum outcome advance(struct turn *turn)
{
    struct task *task = turn->task;
    if (task->kernel)
        task->failure = kernel_check(task);
    else if (task->plan)
        task->failure = plan_check(task);
    else if (task->kind == TASK_LOOP)
        task->failure = loop_check(task);
    if (task->failure)
        return OUTCOME_FAILED;
    if (task_has_checks(task->kind == TASK_PLAN_RUN ? task->plan->loop : task)) {
        enum outcome outcome = checks_reserve(turn);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }

    switch ((enum task_kind)task->kind) {
    case TASK_KERNEL:
    case TASK_COPY:
    case TASK_FILL:
        return emit(turn, task);
    case TASK_CALL:
        return has_status(task) ? cursor_advance(turn) : emit_call(turn, task, NULL);
    case TASK_LOOP:
    case TASK_PLAN_RUN:
        return cursor_advance(turn);
    case TASK_SAVE:
        return exchange_save(turn, task);
    case TASK_TRANSFER:
        return exchange_transfer(turn);
    case TASK_STAGING:
        return exchange_staging(turn);
    case TASK_ACQUIRE:
        return acquire_advance(turn);
    case TASK_RESTORE:
        return memory_prepare(turn, task, false);
    case TASK_LOOP_TEST:
    case TASK_REFUSAL:
    case TASK_CHECK:
        break;
    }
    return OUTCOME_DONE;
}

/* A loop or a plan may have emitted steps although it then fails or has to wait. */
static enum outcome board(struct turn *turn)
{
    struct flight *flight = turn->flight;
    uint64_t steps = flight->steps;
    size_t replies = flight->replies.count;
    enum outcome outcome = advance(turn);
    if (turn->engine->checks.used && flight->steps > steps && turn->task->kind != TASK_ACQUIRE)
        checks_keep(turn, replies);
    if ((outcome != OUTCOME_FAILED && outcome != OUTCOME_PARKED) ||
        (turn->task->cursor && flight->steps > steps))
        manifest_add(&flight->manifest, turn->task);
    return outcome;
}

static void dispose(struct turn *turn, enum outcome outcome)
{
    struct task *task = turn->task;
    switch (outcome) {
    case OUTCOME_FAILED:
        exchange_refuse(task);
        /* fall through */
    case OUTCOME_DONE:
        if (task->cuts && turn->flight)
            turn->flight->closed = true;
        queue_finish(task);
        break;
    case OUTCOME_PARKED:
        if (turn->aside)
            task_set_aside(task, turn->aside);
        else
            task_park(task);
        turn->aside = NULL;
        break;
    case OUTCOME_UNFINISHED:
        turn->flight->closed = true;
        ready_push_last(task);
        break;
    case OUTCOME_AWAITING:
        turn->flight->awaiter = task;
        /* fall through */
    case OUTCOME_SUSPENDED:
        turn->flight->closed = true;
        task->state = TASK_AWAITING;
        break;
    case OUTCOME_STARVED:
        task->state = TASK_STARVED;
        break;
    }
}

/* A flight ends with its slowest work, so a task whose own end is wanted soon flies alone. */
static bool can_board(const struct flight *flight, const struct task *task)
{
    bool alone = has_status(task) || (task->kind == TASK_TRANSFER && task->transfer.staged);
    return !flight_is_full(flight) && flight->batch == task->batch &&
           flight->priority == task->priority && !(alone && flight->weight > 0);
}

void turn_take(struct client *client)
{
    struct turn turn = {.engine = client->engine, .client = client};
    while (client->ready.count) {
        struct task *task = turn.task = client->ready.items[0].task;
        if (!task->failure) {
            if (turn.flight ? !can_board(turn.flight, task) : !flight_has_room(task))
                break;
            if (!turn.flight)
                turn.flight = flight_open(task);
        }
        heap_pop(&client->ready);
        dispose(&turn, task->failure ? OUTCOME_FAILED : board(&turn));
        if (client->savers.count | client->deferred.count)
            queue_recall(client);
    }
    if (turn.flight)
        flight_launch(turn.flight);
}

bool turn_is_due(const struct client *client)
{
    const struct task *task = client->ready.count ? client->ready.items[0].task : NULL;
    return task && (task->failure || flight_has_room(task));
}
