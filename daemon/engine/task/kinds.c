/* The table of the kinds of task. sched.h says what each column is for. */
#include "daemon/engine/task/internal.h"

/* clang-format off */
const struct task_kind task_kinds[] = {
    [TASK_LAUNCH] = {"launch", .check = launch_check, .run = launch_run, .step = step_run,
        .emit = launch_emit, .bind = launch_bind, .explain = subscript_explain,
        .release = kernel_task_release},
    [TASK_COPY] = {"copy", .run = step_run, .step = step_run, .emit = copy_emit},
    [TASK_FILL] = {"fill", .run = step_run, .step = step_run, .emit = fill_emit},
    [TASK_CALL] = {"call", .check = kernel_task_check, .run = call_run, .step = call_run,
        .release = kernel_task_release},
    [TASK_JUDGED_CALL] = {"call", .check = kernel_task_check, .run = cursor_run,
        .step = judged_call_step, .outlasts_cancel = cursor_awaits,
        .release = judged_call_release},
    [TASK_SAVE] = {"save", .run = save_run, .step = save_step},
    [TASK_LOOP] = {"loop", .check = loop_check, .run = cursor_run, .step = loop_step,
        .bind = loop_bind, .explain = subscript_explain, .release = loop_release},
    [TASK_REFUSAL] = {.name = "refused"},
    [TASK_KERNEL_CHECK] = {"kernel", .check = kernel_task_check, .release = kernel_task_release},
    [TASK_PLAN_CHECK] = {"plan", .check = plan_task_check, .bind = plan_task_bind,
        .release = plan_task_release},
    [TASK_PLAN_RUN] = {"plan", .check = plan_task_check, .run = plan_run, .bind = plan_task_bind,
        .explain = subscript_explain, .release = plan_task_release},
    [TASK_TRANSFER] = {"download", .run = transfer_run, .refuse = transfer_refuse,
        .release = transfer_release},
    [TASK_STAGING] = {"staging", .run = staging_run, .outlasts_cancel = staging_outlasts_cancel},
    [TASK_ACQUIRE] = {"acquire", .run = acquire_run, .resume = acquire_resume},
    [TASK_PLACEMENT] = {"upload", .run = placement_run},
};
/* clang-format on */
