#include "daemon/engine/emit.h"

#include "common/number.h"
#include "common/types.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/state.h"

enum { BRIEF_BYTES = 256 << 10, TRANSFER_WEIGHT = 4 };

static struct buffer *buffer_of(const struct task *task, uint32_t access)
{
    return task->accesses[access].buffer->bound;
}

static inline void end_step(struct turn *turn, const struct task *task)
{
    struct segment *segment = &turn->engine->segment;
    for (uint32_t i = 0; i < task->access_count; i++)
        if (!buffer_of(task, i)->is_gate)
            segment_use(segment, buffer_of(task, i), task->accesses[i].mode);
    if (turn->guard) {
        segment->body.ops.items[segment->body.ops.count - 1].guard = turn->guard->address;
        segment_use(segment, turn->guard, GPUTASK_READ);
    }
    if (turn->client->traced)
        span_name(segment, task);
}

inline enum duration emit_duration(const struct task *task)
{
    if (task->kind == TASK_KERNEL)
        return timing_guess(task->kernel->timing, geometry_blocks(&task->launch.geometry));
    return buffer_of(task, 0)->size <= BRIEF_BYTES ? DURATION_BRIEF : DURATION_LONG;
}

/* Gives the last step its function, and returns the place of its values. */
static unsigned char *set_kernel(struct segment *segment, const struct device_function *function,
                                 gputask_geometry geometry, const void *values, uint32_t size)
{
    struct steps *body = &segment->body;
    struct device_op *op = &body->ops.items[body->ops.count - 1];
    body->list.items[body->list.count - 1].eager = function->eager;
    op->kernel.function = function;
    op->kernel.geometry = geometry;
    op->kernel.size = size;
    return memcpy(VECTOR_EXTEND(&body->values, size), values, size);
}

static void set_variables(unsigned char *values, const struct task *task, const struct task *run)
{
    for (uint32_t i = 0; i < task->variable_count; i++) {
        const struct variable *slot = &task->variables[i];
        const struct variable *given =
            variable_find(run->variables, run->variable_count, slot->number);
        if (!given)
            continue;
        uint64_t bits = given->value;
        if (slot->converted) /* plan_check() has seen that this succeeds. */
            number_convert(&bits, slot->type, slot->converted);
        memcpy(values + slot->value, &bits,
               type_size(slot->converted ? slot->converted : slot->type));
    }
}

static void emit_kernel(struct turn *turn, const struct task *task)
{
    segment_step(turn->flight, DEVICE_KERNEL, launch_is_graphable(task), emit_duration(task),
                 task->kernel->timing);
    unsigned char *values =
        set_kernel(&turn->engine->segment, task->kernel->function, task->launch.geometry,
                   task->launch.values, task->launch.size);
    for (uint32_t i = 0; i < task->access_count; i++) {
        uint32_t position = task->accesses[i].position;
        if (position == NOT_PASSED)
            continue;
        device_address address;
        memcpy(&address, values + position, sizeof address);
        address += buffer_of(task, i)->address;
        memcpy(values + position, &address, sizeof address);
    }
    if (task->launch.check_position)
        checks_pass(turn, task, values);
    if (turn->task->kind == TASK_PLAN_RUN)
        set_variables(values, task, turn->task);
}

static void emit_copy_or_fill(struct turn *turn, const struct task *task)
{
    const struct buffer *to = buffer_of(task, 0);
    bool copy = task->kind == TASK_COPY;
    struct device_op *op = segment_step(turn->flight, copy ? DEVICE_COPY : DEVICE_FILL, true,
                                        emit_duration(task), NULL);
    if (copy) {
        op->copy.to = to->address;
        op->copy.from = buffer_of(task, 1)->address;
        op->copy.size = to->size;
    } else {
        op->fill.to = to->address;
        op->fill.count = to->layout.elements;
        op->fill.element = task->element;
        op->fill.element_size = (uint32_t)type_size(to->layout.type);
    }
}

static bool does_nothing(const struct task *task)
{
    if (task->kind == TASK_KERNEL)
        return geometry_blocks(&task->launch.geometry) == 0;
    return buffer_of(task, 0)->size == 0 ||
           (task->kind == TASK_COPY && buffer_of(task, 0) == buffer_of(task, 1));
}

/* Other tasks may be ordered only through one that has nothing to do, so it is a step too. */
static void emit_nothing(struct flight *flight)
{
    segment_step(flight, DEVICE_JOIN, true, DURATION_BRIEF, NULL);
}

void emit_placed(struct turn *turn, const struct task *task)
{
    if (does_nothing(task))
        emit_nothing(turn->flight);
    else if (task->kind == TASK_KERNEL)
        emit_kernel(turn, task);
    else
        emit_copy_or_fill(turn, task);
    end_step(turn, task);
}

enum outcome emit(struct turn *turn, const struct task *task)
{
    enum outcome outcome = memory_prepare(turn, task, true);
    if (outcome == OUTCOME_DONE) {
        emit_placed(turn, task);
        turn->client->stats.tasks += task->counted;
    }
    return outcome;
}

enum outcome emit_call(struct turn *turn, const struct task *task, int32_t *status)
{
    uint64_t written = 0;
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct buffer *buffer = buffer_of(task, i);
        if (task->accesses[i].mode == GPUTASK_READ)
            continue;
        written += buffer->size;
        for (uint32_t j = 0; j < task->access_count; j++) {
            if (j != i && buffer_of(task, j) == buffer) {
                struct error error;
                error_set(&error, GPUTASK_INVALID, "%s is both an input and the result",
                          buffer_describe(buffer).text);
                return turn_fail(turn, task, &error);
            }
        }
    }
    enum outcome outcome = memory_prepare(turn, task, false);
    if (outcome != OUTCOME_DONE)
        return outcome;
    turn->client->stats.tasks++;
    if (written == 0) {
        emit_nothing(turn->flight);
        end_step(turn, task);
        return OUTCOME_DONE;
    }
    struct device_op *op = segment_step(turn->flight, DEVICE_CALL, false, DURATION_SLOW, NULL);
    op->call = *task->call;
    for (uint32_t i = 0; i < task->access_count; i++)
        op->call.operands[i] = buffer_of(task, i)->address;
    op->call.status = status;
    end_step(turn, task);
    return OUTCOME_DONE;
}

void emit_loop_test(struct flight *flight, struct buffer *condition, struct buffer *state,
                    device_address report, bool first)
{
    struct engine *engine = condition->engine;
    const struct device_loop_test test = {state->address, condition->address, report,
                                          (uint32_t)condition->size, first};
    segment_step(flight, DEVICE_KERNEL, true, DURATION_BRIEF, NULL);
    set_kernel(&engine->segment, engine->device->loop_test, gputask_threads(1, 1), &test,
               sizeof test);
    segment_use(&engine->segment, condition, GPUTASK_READ);
    segment_use(&engine->segment, state, GPUTASK_WRITE);
}

void emit_transfer(struct flight *flight, struct buffer *buffer, uint64_t offset, uint64_t size,
                   device_address host, bool upload)
{
    flight->weight += TRANSFER_WEIGHT;
    if (size == 0) {
        emit_nothing(flight);
    } else {
        struct device_op *op = segment_step(flight, DEVICE_COPY, false, DURATION_LONG, NULL);
        op->copy.to = upload ? buffer->address + offset : host;
        op->copy.from = upload ? host : buffer->address + offset;
        op->copy.size = size;
    }
    segment_use(&buffer->engine->segment, buffer, upload ? GPUTASK_WRITE : GPUTASK_READ);
}
