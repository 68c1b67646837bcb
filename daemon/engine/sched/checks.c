/* Fails the maps that meet a bad subscript while they run, and all that depends on them.
 *
 * To wait for each such map before launching its successors would cost a round trip for each. So
 * they are launched as usual, and a failure is traced afterwards:
 *
 * - A task with checks has a *report* in host memory. A thread that meets a bad subscript fills
 * that in, and raises the alarm.
 * - While any report is in use, each submission keeps the records of its tasks.
 * - The engine looks at the alarm whenever the device has advanced, before it acts on that. No task
 *   that depends on a failed one can be seen to end before the alarm, so all of them are still on
 *   record. The engine goes through the records in the order of launching, fails those tasks, and
 *   poisons what they write, as if it had known all along. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

enum { REPORT_WRITTEN = 2 }; /* As in gputask/check.h. */

enum outcome checks_reserve(struct turn *turn)
{
    struct reports *reports = &turn->engine->reports;
    if (turn->task->report)
        return OUTCOME_DONE;
    if (reports->used == REPORT_COUNT - 1)
        return OUTCOME_PARKED;
    enum outcome outcome =
        place_block(turn, turn->task, REPORT_COUNT * sizeof(struct report), &reports->table);
    if (outcome == OUTCOME_DONE)
        report_take(turn->task);
    return outcome;
}

/* A buffer that failed tasks have written, as far as the review has come. */
struct taint {
    struct buffer *buffer;
    struct failure *failure; /* NULL once its contents have been replaced. */
};

/* A buffer is entry `in_segment.index` if it has the stamp. */
struct trail {
    uint64_t stamp;
    VECTOR(struct taint) taints;
};

static bool is_listed(const struct trail *trail, const struct buffer *buffer)
{
    return trail->taints.count > 0 && buffer->node.in_segment.stamp == trail->stamp;
}

static struct failure *taint_of(const struct trail *trail, const struct buffer *buffer)
{
    uint32_t index = buffer->node.in_segment.index;
    return is_listed(trail, buffer) ? trail->taints.items[index].failure : NULL;
}

static void set_taint(struct trail *trail, struct buffer *buffer, struct failure *failure)
{
    struct listing *listing = &buffer->node.in_segment;
    if (!is_listed(trail, buffer)) {
        *listing = (struct listing){trail->stamp, (uint32_t)trail->taints.count};
        VECTOR_PUSH(&trail->taints, (struct taint){buffer, NULL});
    }
    failure_replace(&trail->taints.items[listing->index].failure, failure);
}

static void review_task(struct trail *trail, struct submission *submission,
                        const struct kept_task *kept)
{
    struct task *task = kept->task;
    const struct report *report = report_at(task->client->engine, task->report);
    struct failure *inherited = NULL;
    for (uint32_t i = 0; !inherited && i < task->access_count; i++)
        if (!task->accesses[i].replaces)
            inherited = taint_of(trail, task->accesses[i].buffer);
    bool failed = inherited || (task->report && atomic_load(&report->state) == REPORT_WRITTEN);
    for (size_t i = kept->first_follow_up; failed && i < kept->end_follow_up; i++)
        submission->follow_ups.items[i].failed = true;
    /* A task that had already failed poisons its buffers by itself, in task_finish(). */
    if (task->failure)
        return;

    struct failure *failure = !failed     ? NULL
                              : inherited ? failure_retain(inherited)
                                          : task->kind->explain(task, report);
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (failed ? is_declared_write(access) : access->replaces)
            set_taint(trail, access->buffer, failure);
    }
    if (failed && task->finished) {
        task->failure = failure_retain(failure);
        batch_fail(submission->batch, task);
    } else if (failed) {
        task_abandon(task, failure);
    }
    failure_release(failure);
}

void checks_review(struct engine *engine)
{
    _Atomic uint32_t *alarm = &report_at(engine, 0)->state;
    if (!atomic_load(alarm))
        return;
    atomic_store(alarm, 0);

    struct trail trail = {.stamp = next_stamp()};
    struct submission *submission;
    DL_FOREACH (engine->submissions, submission)
        for (size_t i = 0; i < submission->kept.count; i++)
            review_task(&trail, submission, &submission->kept.items[i]);
    for (size_t i = 0; i < trail.taints.count; i++) {
        const struct taint *taint = &trail.taints.items[i];
        if (!taint->buffer->storage.poison)
            taint->buffer->storage.poison = failure_retain(taint->failure);
        failure_release(taint->failure);
    }
    free(trail.taints.items);
}
