#include "daemon/engine/binding.h"

#include "daemon/engine/arguments.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"

static bool is_declared_read(const struct access *access)
{
    return access->mode == GPUTASK_READ || access->promoted;
}

/* Notes in each of its buffers which access is the first on that. */
static void index_buffers(const struct task *task)
{
    uint64_t stamp = ++task->client->engine->stamps;

    for (uint32_t i = task->access_count; i-- > 0;)
        task->accesses[i].buffer->in_task = (struct listing){stamp, i};
}

/* After modes have changed. Those of an admitted task can only have become weaker. */
static void renew_claims(struct task *task)
{
    index_buffers(task);
    for (uint32_t i = 0; i < task->access_count; i++)
        task->accesses[i].claim = 0;
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct access *first = &task->accesses[task->accesses[i].buffer->in_task.index];
        first->claim = modes_merge(first->claim, task->accesses[i].mode);
    }
    /* An unbound task waits at least for its kernel, from its admission on. */
    for (uint32_t i = 0; task->blockers > 0 && i < task->access_count; i++)
        if (task->accesses[i].claim == GPUTASK_READ && !task->accesses[i].buffer->is_gate)
            queue_weaken(&task->accesses[i]);
}

/* A launch that will not run writes nothing. */
static void promote_reads(struct task *task)
{
    const struct kernel *kernel = task->kernel;
    bool changed = false;

    for (uint32_t i = 0; i < task->access_count; i++) {
        struct access *access = &task->accesses[i];
        if (access->position == NOT_PASSED || !is_declared_read(access))
            continue;
        bool promoted = task->unbound || (kernel->function && !task->failure &&
                                          !kernel->expected.addresses[access->position].read_only);
        changed |= promoted != access->promoted;
        access->promoted = promoted;
        access->mode = promoted ? GPUTASK_WRITE : GPUTASK_READ;
    }
    if (changed)
        renew_claims(task);
}

void launch_bind(struct task *task)
{
    struct error error;

    task->unbound = task->kernel->gate != NULL;
    if (task->kernel->function && !task->failure &&
        !(arguments_convert(task, &error) && arguments_check_buffers(task, &error)))
        task->failure = task_failure(task, &error);
    if (!task->launch.generated)
        promote_reads(task);
}

/* A loop has one access for each buffer. */
static void inherit_from_body(struct task *loop)
{
    const struct body *body = loop->body;

    index_buffers(loop);
    loop->unbound = false;
    for (uint32_t i = 0; i < loop->access_count; i++) {
        loop->accesses[i].mode = 0;
        loop->accesses[i].promoted = false;
    }
    if (body->test)
        loop->accesses[body->test->accesses[0].buffer->in_task.index].mode = GPUTASK_READ;
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        loop->unbound |= task->unbound;
        for (const struct access *inner = task->accesses;
             inner < task->accesses + task->access_count; inner++) {
            struct access *outer = &loop->accesses[inner->buffer->in_task.index];
            bool only_reads = (!outer->mode || is_declared_read(outer)) && is_declared_read(inner);
            outer->mode = modes_merge(outer->mode, inner->mode);
            outer->promoted = only_reads && outer->mode != GPUTASK_READ;
        }
    }
}

/* A run has the accesses of its plan, in the same order. */
static void inherit_from_plan(struct task *task, const struct task *loop)
{
    task->unbound = loop->unbound;
    for (uint32_t i = 0; task->kind == TASK_PLAN_RUN && i < task->access_count; i++) {
        task->accesses[i].mode = loop->accesses[i].mode;
        task->accesses[i].promoted = loop->accesses[i].promoted;
    }
}

void task_inherit(struct task *task)
{
    if (task->plan)
        inherit_from_plan(task, task->plan->loop);
    else
        inherit_from_body(task);
    renew_claims(task);
}

void task_bind(struct task *task)
{
    if (!task->unbound)
        return;
    if (task->kind == TASK_KERNEL) {
        if (!task->kernel->gate)
            launch_bind(task);
        return;
    }
    if (task->plan)
        task_bind(task->plan->loop);
    for (size_t i = 0; task->kind == TASK_LOOP && i < task->body->tasks.count; i++)
        task_bind(task->body->tasks.items[i]);
    task_inherit(task);
}

bool task_may_weaken(const struct task *task)
{
    for (uint32_t i = 0; task->unbound && i < task->access_count; i++)
        if (task->accesses[i].promoted)
            return true;
    return false;
}
