/* Adds calls of routines, and loads the device's libraries when they are first needed. */
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/state.h"

struct loading {
    uv_work_t work;
    struct engine *engine;
    bool loaded;
    struct error error;
};

static void load(uv_work_t *work)
{
    struct loading *loading = CONTAINER_OF(work, struct loading, work);
    struct device *device = loading->engine->device;
    loading->loaded = device->ops->routines_load(device, &loading->error);
}

static void after_load(uv_work_t *work, int status)
{
    (void)status;
    struct loading *loading = CONTAINER_OF(work, struct loading, work);
    struct kernel *libraries = loading->engine->routines;
    if (!loading->loaded) {
        /* The next call tries again. */
        loading->engine->routines = NULL;
        kernel_release(libraries);
    }
    kernel_resolve(libraries, NULL, loading->loaded ? NULL : &loading->error);
    free(loading);
}

static struct kernel *need_libraries(struct engine *engine)
{
    if (!engine->routines) {
        engine->routines = kernel_create(engine, "linear algebra");
        struct loading *loading = must(calloc(1, sizeof *loading));
        loading->engine = engine;
        uv_queue_work(engine->loop, &loading->work, load, after_load);
    }
    return engine->routines;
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

    struct task *task =
        task_create(client, TASK_CALL, sound ? need_libraries(client->engine) : NULL, uses,
                    call->buffer_count, sizeof described);
    task->counted = true;
    task->call = task_extra(task);
    *task->call = described;
    client_name(client, task);
    if (!sound)
        task->failure = task_failure(task, &error);
    client_append(client, task);
}
