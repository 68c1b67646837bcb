/* Fits tasks to their kernels, which may load only after the tasks have been queued.
 *
 * A kernel can store into a buffer that was declared `read`. Such an access is *promoted*: it is
 * ordered and kept coherent as a write, but a failure does not poison its buffer. Until its kernel
 * has loaded, a task is *unbound*, and every `read` whose address it passes is promoted. Binding
 * checks the arguments and takes back the promotions that are not needed. It cannot be the other
 * way round, since later readers would have run by then. */
#include "daemon/engine/task/internal.h"

static bool is_declared_read(const struct access *access)
{
    return access->mode == GPUTASK_READ || access->promoted;
}

/* Notes in each of its buffers which access is the first on that. */
static void index_buffers(const struct task *task)
{
    uint64_t stamp = next_stamp();

    for (uint32_t i = task->access_count; i-- > 0;)
        task->accesses[i].buffer->node.in_task = (struct listing){stamp, i};
}

/* Merges the modes again after they have changed. After admission they can only weaken. */
static void renew_claims(struct task *task)
{
    index_buffers(task);
    for (uint32_t i = 0; i < task->access_count; i++)
        task->accesses[i].claim = 0;
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct access *first = &task->accesses[task->accesses[i].buffer->node.in_task.index];
        first->claim = modes_merge(first->claim, task->accesses[i].mode);
    }
    /* An unbound task waits at least for its kernel, from its admission on. */
    for (uint32_t i = 0; task->blockers > 0 && i < task->access_count; i++)
        if (task->accesses[i].claim == GPUTASK_READ && !task->accesses[i].buffer->is_gate)
            access_weaken(&task->accesses[i]);
}

/* A launch that will not run writes nothing. */
static void promote_reads(struct task *task)
{
    const struct kernel *kernel = launch_of(task)->kernel;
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
    const struct launch_task *launch = launch_of(task);
    struct error error;

    task->unbound = launch->kernel->gate != NULL;
    if (launch->kernel->function && !task->failure && !arguments_convert(task, &error))
        task->failure = task_failure(task, error.status, error.text);
    if (!launch->generated)
        promote_reads(task);
}

/* A loop has one access for each buffer. */
void loop_bind(struct task *loop)
{
    const struct body *body = body_of(loop);

    for (size_t i = 0; i < body->tasks.count; i++)
        task_bind(body->tasks.items[i]);
    index_buffers(loop);
    loop->unbound = false;
    for (uint32_t i = 0; i < loop->access_count; i++) {
        loop->accesses[i].mode = 0;
        loop->accesses[i].promoted = false;
    }
    if (body->test)
        loop->accesses[body->test->accesses[0].buffer->node.in_task.index].mode = GPUTASK_READ;
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        loop->unbound |= task->unbound;
        for (const struct access *inner = task->accesses;
             inner < task->accesses + task->access_count; inner++) {
            struct access *outer = &loop->accesses[inner->buffer->node.in_task.index];
            bool only_reads = (!outer->mode || is_declared_read(outer)) && is_declared_read(inner);
            outer->mode = modes_merge(outer->mode, inner->mode);
            outer->promoted = only_reads && outer->mode != GPUTASK_READ;
        }
    }
    renew_claims(loop);
}

/* A run has the accesses of its plan, in the same order. */
void plan_task_bind(struct task *task)
{
    struct task *loop = plan_task_of(task)->plan->loop;

    task_bind(loop);
    task->unbound = loop->unbound;
    for (uint32_t i = 0; task_is(task, TASK_PLAN_RUN) && i < task->access_count; i++) {
        task->accesses[i].mode = loop->accesses[i].mode;
        task->accesses[i].promoted = loop->accesses[i].promoted;
    }
    renew_claims(task);
}

bool task_may_weaken(const struct task *task)
{
    for (uint32_t i = 0; task->unbound && i < task->access_count; i++)
        if (task->accesses[i].promoted)
            return true;
    return false;
}
