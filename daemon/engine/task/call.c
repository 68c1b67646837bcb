/* Calls of the routines in common/ops/. The device's libraries load when the first is added. */
#include "daemon/engine/task/internal.h"

struct call_task {
    struct kernel *libraries;
    struct device_call call;
    uint32_t operand_count;
};

static struct call_task *call_of(const struct task *task)
{
    return task_payload(task);
}

struct loading {
    uv_work_t work;
    struct device_state *device;
    bool loaded;
    struct error error;
};

static void load(uv_work_t *work)
{
    struct loading *loading = CONTAINER_OF(work, struct loading, work);
    struct device *device = loading->device->exec.device;
    loading->loaded = device->ops->routines_load(device, &loading->error);
}

static void after_load(uv_work_t *work, int status)
{
    (void)status;
    struct loading *loading = CONTAINER_OF(work, struct loading, work);
    struct kernel *libraries = loading->device->libraries;
    if (!loading->loaded) {
        /* The next call tries again. */
        loading->device->libraries = NULL;
        kernel_release(libraries);
    }
    kernel_resolve(libraries, NULL, loading->loaded ? NULL : &loading->error);
    free(loading);
}

static struct kernel *need_libraries(struct engine *engine)
{
    if (!engine->device.libraries) {
        engine->device.libraries = kernel_create(engine, "libraries");
        struct loading *loading = must(calloc(1, sizeof *loading));
        loading->device = &engine->device;
        uv_queue_work(engine->services.loop, &loading->work, load, after_load);
    }
    return engine->device.libraries;
}

void add_call(struct client *client, const struct call *call)
{
    const struct routine *routine = &routines[call->routine];
    struct use uses[ROUTINE_MAX_OPERANDS];
    const gputask_layout *layouts[ROUTINE_MAX_OPERANDS];
    for (size_t i = 0; i < call->buffer_count; i++) {
        /* A buffer that the routine has no operand for fails the check below. */
        gputask_mode mode = routine->operands[i].name ? routine->operands[i].mode : GPUTASK_RW;
        uses[i] = (struct use){.buffer = call->buffers[i], .position = NOT_PASSED, .mode = mode};
        layouts[i] = &call->buffers[i]->layout;
    }
    struct device_call described = {.routine = call->routine, .flags = call->flags};
    memcpy(described.scalars, call->scalars, sizeof described.scalars);
    struct error error;
    bool sound =
        routine_check(routine, layouts, call->buffer_count, call->flags, &described.shape, &error);

    bool judged = routine_has_status(routine);
    struct task *task = kernel_task_create(client, judged ? TASK_JUDGED_CALL : TASK_CALL,
                                           sound ? need_libraries(client->engine) : NULL, uses,
                                           call->buffer_count, sizeof(struct call_task));
    task->name = routine->name;
    task->counted = true;
    task->alone = judged;
    call_of(task)->call = described;
    call_of(task)->operand_count = (uint32_t)call->buffer_count;
    session_name(client, task);
    if (!sound)
        task->failure = task_failure(task, error.status, error.text);
    session_append(client, task);
}

static enum outcome emit(struct turn *turn, const struct task *task, int32_t *status)
{
    uint32_t count = call_of(task)->operand_count;
    uint64_t written = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct buffer *buffer = task_buffer(task, i);
        if (task->accesses[i].mode == GPUTASK_READ)
            continue;
        written += buffer->storage.size;
        for (uint32_t j = 0; j < count; j++) {
            if (j != i && task_buffer(task, j) == buffer) {
                struct error error;
                error_set(&error, GPUTASK_INVALID, "%s is both an input and the result",
                          buffer_describe(buffer).text);
                return turn_fail(turn, task, &error);
            }
        }
    }
    enum outcome outcome = place(turn, task, false);
    if (outcome != OUTCOME_DONE)
        return outcome;
    turn->client->exec.stats.tasks++;
    if (written == 0) {
        segment_nothing(turn->work);
    } else {
        struct device_op *op = segment_step(turn->work, DEVICE_CALL, false, DURATION_SLOW, NULL);
        op->call = call_of(task)->call;
        op->call.status = status;
        for (uint32_t i = 0; i < count; i++)
            op->call.operands[i] = task_buffer(task, i)->storage.address;
    }
    step_end(turn, task);
    return OUTCOME_DONE;
}

enum outcome call_run(struct turn *turn, const struct task *task)
{
    return emit(turn, task, NULL);
}

static enum outcome judge_status(struct turn *turn, const struct task *task,
                                 const union verdict *verdict)
{
    struct error error;
    return routine_check_status(&routines[call_of(task)->call.routine], verdict->status, &error)
               ? OUTCOME_DONE
               : turn_fail(turn, task, &error);
}

enum outcome judged_call_step(struct turn *turn, const struct task *task)
{
    union verdict *verdict = NULL;
    enum outcome outcome = cursor_verdict(turn, task, &verdict);
    if (outcome == OUTCOME_DONE)
        outcome = emit(turn, task, &verdict->status);
    return cursor_await(turn, outcome, task, judge_status);
}

void judged_call_release(struct task *task)
{
    cursor_free(task);
    kernel_task_release(task);
}
