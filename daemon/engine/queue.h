/* Decides which tasks may be launched.
 *
 * Each buffer grants itself to tasks in order of arrival, to readers together. A task is ready once
 * it holds all its buffers, and lets go as soon as it is launched, since from then on streams and
 * graphs keep the order. So only a task that cannot be launched holds anything up for long, and
 * only what depends on it. */
#ifndef ENGINE_QUEUE_H
#define ENGINE_QUEUE_H

#include "daemon/engine/task.h"

/* An entry of a heap of tasks: the highest priority first, and then the oldest. */
struct ranked {
    uint64_t rank;
    struct task *task;
};

typedef VECTOR(struct ranked) task_heap;

void queue_admit(struct task *task);
/* Ends a task that holds its buffers and is in no heap: launched, or with its failure set. */
void queue_finish(struct task *task);

/* Holds an unused buffer as a writer would, until queue_leave(). */
void queue_close(struct buffer *buffer);
void queue_leave(struct buffer *buffer);
/* For an access of an admitted task, whose claim is now only to read. */
void queue_weaken(const struct access *access);

void ready_push(struct task *task);
/* The same, but behind the tasks of its priority that are there now. */
void ready_push_last(struct task *task);
struct task *heap_pop(task_heap *heap);

void task_park(struct task *task);
/* Makes every parked task ready. */
void queue_unpark(struct engine *engine);

/* Where any number of tasks wait for what only one can have, to try them all each time would be
 * quadratic. So they are set aside, and recalled one at a time: when it comes free, and after each
 * task of a turn that leaves it free. */
void task_set_aside(struct task *task, task_heap *heap);
void queue_recall(struct client *client);
void queue_recall_all(struct client *client);

#endif
