/* Hands out the reports of tasks that check subscripts. checks.c says what they are for. */
#include "daemon/engine/sched/internal.h"

device_address report_address(const struct task *task)
{
    return task->report ? (uintptr_t)report_at(task->client->engine, task->report) : 0;
}

/* The lowest free one is taken, so that work which comes again gets the same arguments, and its
 * graph can be launched again as it is. */
void report_take(struct task *task)
{
    struct engine *engine = task->client->engine;
    struct reports *reports = &engine->reports;
    if (reports->used++ == 0) {
        *report_at(engine, 0) = (struct report){0};
        reports->taken[0] = 1;
    }
    size_t word = 0;
    while (reports->taken[word] == UINT64_MAX)
        word++;
    unsigned bit = (unsigned)__builtin_ctzll(~reports->taken[word]);
    reports->taken[word] |= UINT64_C(1) << bit;
    task->report = (uint16_t)(word * 64 + bit);
    *report_at(engine, task->report) = (struct report){.alarm = reports->table->address};
}

void report_release(struct task *task)
{
    struct engine *engine = task->client->engine;
    struct reports *reports = &engine->reports;
    reports->taken[task->report / 64] &= ~(UINT64_C(1) << task->report % 64);
    engine->services.retry |= reports->used == REPORT_COUNT - 1;
    if (--reports->used > 0)
        return;
    host_give(&engine->host, reports->table);
    reports->table = NULL;
}
