#include "daemon/engine/checks.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/types.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"

/* As in gputask/check.h. */
struct report {
    _Atomic uint32_t state;
    uint16_t access, axis;
    int64_t subscript;
    uint64_t site;
    device_address alarm;
};

enum {
    REPORT_WRITTEN = 2,
    SHAPE_AXIS = 0xffff,
    TABLE_SIZE = CHECK_REPORTS * sizeof(struct report)
};

static struct report *report_at(const struct engine *engine, size_t index)
{
    return (struct report *)host_memory(engine->checks.reports) + index;
}

device_address checks_address(const struct task *task)
{
    return task->report ? (uintptr_t)report_at(task->client->engine, task->report) : 0;
}

/* The lowest free report is taken, so that work which comes again gets the same arguments, and its
 * graph can be launched again as it is. */
enum outcome checks_reserve(struct turn *turn)
{
    struct checks *checks = &turn->engine->checks;
    if (turn->task->report)
        return OUTCOME_DONE;
    if (checks->used == CHECK_REPORTS - 1)
        return OUTCOME_PARKED;
    if (!checks->reports) {
        enum outcome outcome = host_take(turn, turn->task, TABLE_SIZE, &checks->reports);
        if (outcome != OUTCOME_DONE)
            return outcome;
        atomic_store(&report_at(turn->engine, 0)->state, 0);
        checks->taken[0] = 1;
    }
    size_t word = 0;
    while (checks->taken[word] == UINT64_MAX)
        word++;
    unsigned bit = (unsigned)__builtin_ctzll(~checks->taken[word]);
    checks->taken[word] |= UINT64_C(1) << bit;
    checks->used++;
    turn->task->report = (uint16_t)(word * 64 + bit);
    *report_at(turn->engine, turn->task->report) =
        (struct report){.alarm = checks->reports->address};
    return OUTCOME_DONE;
}

void checks_release(struct task *task)
{
    struct engine *engine = task->client->engine;
    struct checks *checks = &engine->checks;
    checks->taken[task->report / 64] &= ~(UINT64_C(1) << task->report % 64);
    engine->retry |= checks->used == CHECK_REPORTS - 1;
    if (--checks->used > 0)
        return;
    host_give(engine, checks->reports, TABLE_SIZE);
    checks->reports = NULL;
}

/* What holds the task's launches: itself, or the loop of its plan. Sites count from its number. */
static const struct task *outermost(const struct task *task)
{
    return task->plan ? task->plan->loop : task;
}

void checks_pass(const struct turn *turn, const struct task *task, unsigned char *values)
{
    const uint64_t check[] = {checks_address(turn->task),
                              task->number - outermost(turn->task)->number};
    memcpy(values + task->launch.check_position, check, sizeof check);
}

void checks_keep(struct turn *turn, size_t first_reply)
{
    struct flight *flight = turn->flight;
    turn->task->keepers++;
    VECTOR_PUSH(&flight->launched,
                (struct launched){turn->task, first_reply, flight->replies.count});
}

void checks_retire(struct flight *flight)
{
    for (size_t i = 0; i < flight->launched.count; i++) {
        struct task *task = flight->launched.items[i].task;
        if (--task->keepers == 0 && task->finished)
            task_free(task);
    }
    flight->launched.count = 0;
}

static const struct task *find_site(const struct task *task, uint64_t number)
{
    if (task->kind != TASK_LOOP)
        return task_has_checks(task) && task->number == number ? task : NULL;
    const struct task *found = NULL;
    for (size_t i = 0; !found && i < task->body->tasks.count; i++)
        found = find_site(task->body->tasks.items[i], number);
    return found;
}

/* NULL if the map has no such access. */
static const char *name_of(const struct task *map, uint32_t access)
{
    const char *name = (const char *)map->launch.values + map->launch.size;
    const char *end = name + map->launch.names_size;
    for (; access > 0 && name < end; access--)
        name += strlen(name) + 1;
    return name < end ? name : NULL;
}

/* Clients and kernels can write to the report too, so nothing in it is trusted. */
static struct failure *describe(const struct task *task, const struct report *report)
{
    const struct task *map = find_site(outermost(task), outermost(task)->number + report->site);
    uint32_t access = report->access, axis = report->axis;
    const char *name = map ? name_of(map, access) : NULL;
    struct error error;
    if (!name) {
        error_set(&error, GPUTASK_FAILED, "a subscript is out of range");
        return task_failure(task, &error);
    }
    const gputask_layout *layout = &map->accesses[access].buffer->layout;
    char dimension[32] = "";
    if (axis == SHAPE_AXIS)
        snprintf(dimension, sizeof dimension, " for its .shape");
    else if (layout->rank > 1)
        snprintf(dimension, sizeof dimension, " in dimension %" PRIu32, axis);
    error_set(&error, GPUTASK_FAILED,
              "subscript %" PRId64 " of '%s' is out of range%s: its type and shape are %s",
              report->subscript, name, dimension, layout_describe(layout).text);
    return task_failure(map, &error);
}

/* The buffers that failed tasks have written, as far as the review has come. A buffer is entry
 * `in_segment.index` if it has the stamp. */
struct trail {
    uint64_t stamp;
    VECTOR(struct taint {
        struct buffer *buffer;
        struct failure *failure; /* NULL once its contents have been replaced. */
    })
    taints;
};

static struct failure *taint_of(const struct trail *trail, const struct buffer *buffer)
{
    bool listed = buffer->in_segment.stamp == trail->stamp;
    return listed ? trail->taints.items[buffer->in_segment.index].failure : NULL;
}

static void set_taint(struct trail *trail, struct buffer *buffer, struct failure *failure)
{
    if (buffer->in_segment.stamp != trail->stamp) {
        buffer->in_segment = (struct listing){trail->stamp, (uint32_t)trail->taints.count};
        VECTOR_PUSH(&trail->taints, (struct taint){buffer, NULL});
    }
    failure_replace(&trail->taints.items[buffer->in_segment.index].failure, failure);
}

static void fail(struct flight *flight, struct task *task, struct failure *failure)
{
    if (!task->finished) {
        client_abandon(task, failure);
        return;
    }
    task->failure = failure_retain(failure);
    batch_fail(flight->batch, task);
}

static void review_task(struct trail *trail, struct flight *flight, const struct launched *launched)
{
    struct task *task = launched->task;
    const struct report *report = report_at(task->client->engine, task->report);
    struct failure *inherited = NULL;
    for (uint32_t i = 0; !inherited && i < task->access_count; i++)
        if (!task->accesses[i].replaces)
            inherited = taint_of(trail, task->accesses[i].buffer);
    bool failed = inherited || (task->report && atomic_load(&report->state) == REPORT_WRITTEN);
    for (size_t i = launched->first_reply; failed && i < launched->end_reply; i++)
        flight->replies.items[i].failed = true;
    /* One that was known to fail has spoiled its buffers, or holds them until it has. */
    if (task->failure)
        return;

    struct failure *failure = !failed     ? NULL
                              : inherited ? failure_retain(inherited)
                                          : describe(task, report);
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (failed ? is_declared_write(access) : access->replaces)
            set_taint(trail, access->buffer, failure);
    }
    if (failed)
        fail(flight, task, failure);
    failure_release(failure);
}

void checks_review(struct engine *engine)
{
    _Atomic uint32_t *alarm = &report_at(engine, 0)->state;
    if (!atomic_load(alarm))
        return;
    atomic_store(alarm, 0);

    struct trail trail = {.stamp = ++engine->stamps};
    for (struct flight *flight = engine->flights; flight; flight = flight->next)
        for (size_t i = 0; i < flight->launched.count; i++)
            review_task(&trail, flight, &flight->launched.items[i]);
    for (size_t i = 0; i < trail.taints.count; i++) {
        const struct taint *taint = &trail.taints.items[i];
        if (!taint->buffer->spoiled)
            taint->buffer->spoiled = failure_retain(taint->failure);
        failure_release(taint->failure);
    }
    free(trail.taints.items);
}
