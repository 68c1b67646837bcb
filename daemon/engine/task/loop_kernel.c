/* Runs the passes of a loop in one kernel, which the worker has written for it.
 *
 * The loop runs step by step until that kernel has loaded, and can change over between any two
 * passes. The kernel ends by itself after a few milliseconds, and says how many passes it ran. The
 * engine waits for that before it launches the next, so other work and cancels get their turn. */
#include "daemon/engine/task/internal.h"

enum {
    /* A kernel is asked for once loops of its form have this many steps, in one run or in all. */
    WORTH_COMPILING = 200,
    /* Fewer steps of a `repeat` take less time than to wait for the kernel's result. */
    WORTH_LAUNCHING = 32,
};

struct loop_kernel {
    struct loop_code *code;
    uint32_t buffer_count, scalar_count, variable_count;
    struct buffer **buffers;
    uint64_t *scalars;
    struct variable *variables;
};

static void *copy_of(const void *data, size_t size)
{
    return size ? memcpy(must(malloc(size)), data, size) : NULL;
}

void loop_offer(struct client *client, const struct loop_launch *launch)
{
    const struct session *session = session_of(client);
    const struct recording *recording = &session->recordings.items[session->recordings.count - 1];
    if (recording->failure || session->numbered - recording->number != launch->task_count)
        return;
    struct loop_kernel *kernel = recording->body->kernel = must(malloc(sizeof *kernel));
    *kernel = (struct loop_kernel){
        .code = launch->code,
        .buffer_count = launch->buffer_count,
        .variable_count = launch->variable_count,
        .scalar_count = launch->scalar_count,
        .buffers = copy_of(launch->buffers, launch->buffer_count * sizeof(struct buffer *)),
        .variables = copy_of(launch->variables, launch->variable_count * sizeof *launch->variables),
        .scalars = copy_of(launch->scalars, launch->scalar_count * sizeof *launch->scalars),
    };
    kernel->code->references++;
}

void loop_code_release(struct loop_code *code)
{
    if (--code->references == 0)
        code->destroy(code);
}

void loop_kernel_free(struct loop_kernel *kernel)
{
    if (!kernel)
        return;
    loop_code_release(kernel->code);
    free(kernel->buffers);
    free(kernel->variables);
    free(kernel->scalars);
    free(kernel);
}

/* NULL if it has none that may work. */
static struct loop_code *code_of(const struct task *loop)
{
    struct loop_code *code = body_of(loop)->kernel ? body_of(loop)->kernel->code : NULL;
    while (code && code->failed)
        code = code->fallback;
    return code;
}

void loop_kernel_count(const struct turn *turn, const struct task *loop, uint64_t passes)
{
    const struct body *body = body_of(loop);
    struct loop_code *code = code_of(loop);
    if (!code || code->steps >= WORTH_COMPILING || !turn->client->exec.executor->uses_graphs)
        return;
    uint64_t steps = MIN(passes, WORTH_COMPILING) * MIN(body->pass_steps, WORTH_COMPILING);
    if (body->test || steps >= WORTH_LAUNCHING)
        code->steps += steps;
    if (code->steps >= WORTH_COMPILING)
        code->want(code);
}

/* A plan's run may have given one buffer for two. */
static bool has_distinct_buffers(const struct loop_kernel *kernel)
{
    uint64_t stamp = next_stamp();
    for (uint32_t i = 0; i < kernel->buffer_count; i++) {
        struct listing *listing = &kernel->buffers[i]->bound->node.in_task;
        if (listing->stamp == stamp)
            return false;
        listing->stamp = stamp;
    }
    return true;
}

/* Spare memory only saves time, so nothing should be evicted for it, or have to wait. */
static bool has_room(const struct device_memory *memory, const struct task *loop, uint64_t spare)
{
    uint64_t needed = memory->used + 2 * spare;
    for (uint32_t i = 0; i < loop->access_count; i++)
        needed += task_buffer(loop, i)->storage.device_block
                      ? 0
                      : task_buffer(loop, i)->storage.footprint;
    return spare == 0 || needed <= memory->limit;
}

bool loop_kernel_suits(const struct turn *turn, const struct task *loop, uint64_t left)
{
    const struct body *body = body_of(loop);
    const struct loop_code *code = code_of(loop);
    return code && code->code && left > 0 && turn->client->exec.executor->uses_graphs &&
           (body->test || MIN(left, WORTH_LAUNCHING) * body->pass_steps >= WORTH_LAUNCHING) &&
           has_distinct_buffers(body->kernel) && placement_suits_all(turn->engine, loop) &&
           has_room(&turn->engine->device.memory, loop, code->spare_size);
}

static void emit(struct turn *turn, const struct loop_kernel *kernel, const struct loop_code *code,
                 const struct gputask_passes *passes)
{
    uint64_t values[sizeof *passes / sizeof(uint64_t) + LOOP_MAX_VALUES];
    uint64_t *addresses = mempcpy(values, passes, sizeof *passes);
    uint64_t *scalars = addresses + kernel->buffer_count;
    for (uint32_t i = 0; i < kernel->buffer_count; i++)
        addresses[i] = kernel->buffers[i]->bound->storage.address;
    for (uint32_t i = 0; i < kernel->scalar_count; i++)
        scalars[i] = kernel->scalars[i];
    variables_set(turn, (unsigned char *)scalars, kernel->variables, kernel->variable_count);
    segment_kernel(turn->work, code->code->function, &code->geometry, values,
                   (uint32_t)((size_t)(scalars + kernel->scalar_count - values) * sizeof *values),
                   DURATION_LONG, NULL);
}

enum outcome loop_kernel_launch(struct turn *turn, const struct task *loop, uint64_t most,
                                struct gputask_passes_run *result, struct loop_code **launched)
{
    struct loop_code *code = *launched = code_of(loop);
    struct task *placement = loop_placement(turn->client, loop, code->state_size, code->spare_size);
    enum outcome outcome = place(turn, placement, false);
    if (outcome == OUTCOME_DONE) {
        emit(turn, body_of(loop)->kernel, code,
             &(struct gputask_passes){
                 .most = most,
                 .state = task_buffer(placement, loop->access_count)->storage.address,
                 .spare = code->spare_size
                              ? task_buffer(placement, loop->access_count + 1)->storage.address
                              : 0,
                 .result = (uintptr_t)result,
                 .report = report_address(turn->task),
                 .site = loop->number - task_outermost(turn->task)->number,
             });
        step_end(turn, placement);
    }
    task_free(placement);
    return outcome;
}

/* Clients can write to host memory too, so the result is not trusted. */
uint64_t loop_kernel_finish(struct turn *turn, const struct task *loop, uint64_t most,
                            struct gputask_passes_run result, struct loop_code *launched)
{
    const struct body *body = body_of(loop);
    uint64_t passes = MIN(result.passes, most);
    if (result.gave_up || (passes == 0 && !result.ended)) {
        launched->failed = true;
        loop_kernel_count(turn, loop, body->test ? 0 : most - passes);
    }
    turn->client->exec.stats.tasks += passes * body_pass_tasks(body);
    turn->client->exec.stats.loop_kernel_passes += passes;
    return passes;
}
