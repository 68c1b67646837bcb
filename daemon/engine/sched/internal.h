/* What the files of this folder share. */
#ifndef ENGINE_SCHED_INTERNAL_H
#define ENGINE_SCHED_INTERNAL_H

#include "daemon/engine/sched/sched.h"

/* ---- ready.c ---- */

struct task *heap_pop(task_heap *heap);
/* Makes it ready. Among the tasks of its priority, the lowest `order` goes first. */
void ready_insert(struct task *task, uint64_t order);
/* For a task that cannot go on yet. `aside` is NULL, or as in struct turn. */
void ready_park(struct task *task, task_heap *aside);
void ready_recall_all(struct client *client);
/* The task that waited for memory wants no more. */
void alloc_waiter_clear(struct engine *engine);

/* ---- absorb.c ---- */

/* Keeps the tasks after `first`, up to `last`, from having turns of their own. */
void absorbed_withdraw(const struct task *first, const struct task *last);

/* ---- batch.c ---- */

/* Keeps the failure of the task that is first in program order. */
void batch_fail(struct batch *batch, const struct task *task);

/* ---- task.c ---- */

/* Frees the task, at once or when the last submission that keeps its record has ended. */
void task_release(struct task *task);

/* ---- queue.c ---- */

void task_admit(struct task *task);

/* ---- submission.c ---- */

struct submission *submission_open(const struct task *task);
void submission_launch(struct submission *submission);

/* ---- pace.c ---- */

void pace_init(struct client *client);
/* The most steps for a new submission of this task's; 0 if it has to wait. */
uint64_t pace_room(const struct task *task);
void pace_launch(struct submission *submission);
void pace_retire(struct submission *submission);

/* ---- manifest.c ---- */

enum { MANIFEST_NAMES = 8 };

void manifest_add_name(struct manifest *manifest, const struct task *task);

static inline void manifest_add(struct manifest *manifest, const struct task *task)
{
    if (task->number > manifest->last)
        manifest->last = task->number;
    if (task->number && task->number < manifest->first)
        manifest->first = task->number;
    if (manifest->changes <= MANIFEST_NAMES && (task->label || task->name != manifest->name))
        manifest_add_name(manifest, task);
}

/* ---- reports.c and checks.c ---- */

static inline struct report *report_at(const struct engine *engine, size_t number)
{
    return (struct report *)host_pointer(engine->reports.table) + number;
}

/* There must be a table, and a free report in it. */
void report_take(struct task *task);
void report_release(struct task *task);
/* Gives the turn's task a report, unless it has one. */
enum outcome checks_reserve(struct turn *turn);

#endif
