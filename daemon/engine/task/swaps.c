/* Lets a swap in a loop move nothing.
 *
 * A loop keeps all its buffers until it ends, so nobody else can see in which of them some contents
 * lie meanwhile. A swap therefore only exchanges what the recorded buffers are `bound` to, and
 * later steps get the other address. At the end, real swaps bring the contents home. */
#include "daemon/engine/task/internal.h"

enum { MAX_BUFFERS = 256 }; /* An exchange goes through them all. */

/* It has an entry for each access of the outermost loop. */
struct swaps {
    const struct task *loop;
    struct whereabouts {
        struct buffer *home, *place; /* Where the contents belong, and where they are. */
        const struct task *swap;     /* One that suits their type and shape. */
    } entries[];
};

bool swap_is_deferred(const struct turn *turn, const struct task *task)
{
    return task_is(task, TASK_LAUNCH) && launch_of(task)->swaps &&
           turn->client->exec.executor->uses_graphs && turn->task->access_count <= MAX_BUFFERS;
}

static struct buffer **bound_of(const struct swaps *swaps, uint32_t access)
{
    return &swaps->loop->accesses[access].buffer->bound;
}

void swaps_apply(const struct swaps *swaps)
{
    for (uint32_t i = 0; swaps && i < swaps->loop->access_count; i++)
        *bound_of(swaps, i) = swaps->entries[i].place;
}

void swaps_withdraw(const struct swaps *swaps)
{
    for (uint32_t i = 0; swaps && i < swaps->loop->access_count; i++)
        *bound_of(swaps, i) = swaps->entries[i].home;
}

/* A plan's run may have bound several recorded buffers to one. */
static void exchange(struct swaps *swaps, const struct task *swap, struct buffer *a,
                     struct buffer *b)
{
    for (uint32_t i = 0; i < swaps->loop->access_count; i++) {
        struct whereabouts *entry = &swaps->entries[i];
        if (entry->place == a || entry->place == b) {
            entry->place = entry->place == a ? b : a;
            entry->swap = swap;
        }
    }
    swaps_apply(swaps);
}

void swap_defer(const struct turn *turn, struct swaps **swaps, const struct task *swap)
{
    if (!*swaps) {
        const struct task *loop = task_outermost(turn->task);
        *swaps = must(malloc(sizeof **swaps + loop->access_count * sizeof *(*swaps)->entries));
        (*swaps)->loop = loop;
        for (uint32_t i = 0; i < loop->access_count; i++)
            (*swaps)->entries[i] =
                (struct whereabouts){task_buffer(loop, i), task_buffer(loop, i), NULL};
    }
    exchange(*swaps, swap, task_buffer(swap, 0), task_buffer(swap, 1));
}

enum outcome swap_step(struct turn *turn, struct swaps **swaps, const struct task *swap)
{
    enum outcome outcome = place(turn, swap, false);
    if (outcome == OUTCOME_DONE) {
        swap_defer(turn, swaps, swap);
        turn->work->weight++; /* So that a turn ends even if a loop has nothing else. */
        turn->client->exec.stats.tasks++;
    }
    return outcome;
}

/* Runs the swap on two other buffers than its own. */
static enum outcome run_on(struct turn *turn, const struct task *swap, struct buffer *a,
                           struct buffer *b)
{
    swap->accesses[0].buffer->bound = a;
    swap->accesses[1].buffer->bound = b;
    enum outcome outcome = place(turn, swap, false);
    if (outcome == OUTCOME_DONE)
        launch_emit(turn, swap);
    return outcome;
}

enum outcome swaps_settle(struct turn *turn, struct swaps *swaps)
{
    for (uint32_t i = 0; swaps && i < swaps->loop->access_count; i++) {
        const struct whereabouts entry = swaps->entries[i];
        if (entry.place == entry.home)
            continue;
        if (submission_is_full(turn->submission))
            return OUTCOME_UNFINISHED;
        enum outcome outcome = run_on(turn, entry.swap, entry.home, entry.place);
        if (outcome != OUTCOME_DONE)
            return outcome;
        exchange(swaps, entry.swap, entry.home, entry.place);
    }
    return OUTCOME_DONE;
}
