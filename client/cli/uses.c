#include "client/cli/uses.h"

void visit_uses(const struct job *job, const struct job_task *task, use_visitor *visit,
                void *context)
{
    /* In the order of job_task's buffers. */
    static const gputask_mode modes[JOB_LOOP_END + 1][3] = {
        [JOB_COPY] = {GPUTASK_WRITE, GPUTASK_READ},
        [JOB_SWAP] = {GPUTASK_RW, GPUTASK_RW},
        [JOB_FILL] = {GPUTASK_WRITE},
        [JOB_SAVE] = {GPUTASK_READ},
        [JOB_GEMM] = {GPUTASK_READ, GPUTASK_READ, GPUTASK_RW},
        [JOB_SYRK] = {GPUTASK_READ, GPUTASK_RW},
        [JOB_TRSM] = {GPUTASK_READ, GPUTASK_RW},
        [JOB_POTRF] = {GPUTASK_RW},
        [JOB_WHILE] = {GPUTASK_READ},
    };
    bool replaces = (task->kind == JOB_GEMM || task->kind == JOB_SYRK) && task->beta == 0;

    for (size_t i = 0; i < 3 && modes[task->kind][i]; i++) {
        gputask_mode mode = modes[task->kind][i];

        visit(context, task->buffers[i], replaces && mode == GPUTASK_RW ? GPUTASK_WRITE : mode);
    }
    for (size_t i = 0; i < task->arg_count; i++) {
        const struct job_arg *arg = &job->args.items[task->first_arg + i];

        if (arg->arg.kind != GPUTASK_ARG_SCALAR)
            visit(context, arg->buffer,
                  arg->arg.mode == GPUTASK_REDUCE ? GPUTASK_WRITE : arg->arg.mode);
    }
}
