#include "client/job/uses.h"

static void visit_operands(const struct job_task *task, use_visitor *visit, void *context)
{
    const struct routine *routine = task->call.routine;
    bool replaces = false;

    for (size_t i = 0; i < routine_scalar_count(routine); i++)
        replaces |= routine->scalars[i].scales_result && task->call.scalars[i] == 0;
    for (size_t i = 0; i < routine_operand_count(routine); i++) {
        gputask_mode mode = routine->operands[i].mode;

        visit(context, task->buffers[i], replaces && mode == GPUTASK_RW ? GPUTASK_WRITE : mode);
    }
}

void visit_uses(const struct job *job, const struct job_task *task, use_visitor *visit,
                void *context)
{
    /* In the order of job_task's buffers. */
    static const gputask_mode modes[JOB_LOOP_END + 1][2] = {
        [JOB_COPY] = {GPUTASK_WRITE, GPUTASK_READ},
        [JOB_SWAP] = {GPUTASK_RW, GPUTASK_RW},
        [JOB_FILL] = {GPUTASK_WRITE},
        [JOB_SAVE] = {GPUTASK_READ},
        [JOB_WHILE] = {GPUTASK_READ},
    };

    if (task->kind == JOB_ROUTINE)
        visit_operands(task, visit, context);
    for (size_t i = 0; i < 2 && modes[task->kind][i]; i++)
        visit(context, task->buffers[i], modes[task->kind][i]);
    for (size_t i = 0; i < task->arg_count; i++) {
        const struct job_arg *arg = &job->args.items[task->first_arg + i];

        if (arg->arg.kind != GPUTASK_ARG_SCALAR)
            visit(context, arg->buffer,
                  arg->arg.mode == GPUTASK_REDUCE ? GPUTASK_WRITE : arg->arg.mode);
    }
}
