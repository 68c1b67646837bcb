/* Plans: a loop of one pass that is kept, and run with other buffers and scalars. */
#include "common/number.h"
#include "common/types.h"
#include "daemon/engine/task/internal.h"

static void gather_variables(struct plan *plan, const struct task *task)
{
    for (uint32_t i = 0; task_is(task, TASK_LAUNCH) && i < launch_of(task)->variable_count; i++)
        VECTOR_PUSH(&plan->variables, launch_of(task)->variables[i]);
    for (size_t i = 0; task_is(task, TASK_LOOP) && i < body_of(task)->tasks.count; i++)
        gather_variables(plan, body_of(task)->tasks.items[i]);
}

static bool sort_variables(struct plan *plan, struct error *error)
{
    struct variable *variables = plan->variables.items;
    if (plan->variables.count)
        qsort(variables, plan->variables.count, sizeof *variables, variable_compare);
    for (size_t i = 1; i < plan->variables.count; i++)
        if (variables[i].number == variables[i - 1].number &&
            variables[i].type != variables[i - 1].type)
            return error_set(error, GPUTASK_INVALID, "variable %u is both %s and %s",
                             variables[i].number, type_name(variables[i - 1].type),
                             type_name(variables[i].type));
    return true;
}

static struct task *plan_task_create(struct client *client, enum task_kind_id kind,
                                     struct plan *plan, const struct use *uses, size_t use_count,
                                     size_t extra)
{
    struct task *task = task_create(client, &task_kinds[kind], NULL, uses, use_count,
                                    sizeof(struct plan_task) + extra);
    *plan_task_of(task) = (struct plan_task){.plan = plan};
    plan->references++;
    task->failure = failure_retain(plan->loop->failure);
    if (plan->promotes)
        plan_task_bind(task);
    task->unbound = plan->loop->unbound;
    return task;
}

static void add_plan_check(struct client *client, struct plan *plan)
{
    VECTOR(struct use) gates = {0};
    for (uint32_t i = 0; i < plan->loop->access_count; i++)
        if (plan->loop->accesses[i].buffer->is_gate)
            VECTOR_PUSH(&gates, (struct use){plan->loop->accesses[i].buffer, GPUTASK_READ,
                                             NOT_PASSED, false});
    struct task *task =
        plan_task_create(client, TASK_PLAN_CHECK, plan, gates.items, gates.count, 0);
    client_enqueue(client, task, client->open);
    free(gates.items);
}

void plan_begin(struct client *client)
{
    loop_begin(client, 1, NULL, 0);
    session_of(client)->recordings.items[0].is_plan = true;
}

struct plan *plan_end(struct client *client)
{
    struct plan *plan = must(calloc(1, sizeof *plan));
    struct task *loop = plan->loop = recording_close(client);
    plan->references = 1;
    loop->name = task_kinds[TASK_PLAN_RUN].name;
    for (uint32_t i = 0; i < loop->access_count; i++) {
        buffer_retain(loop->accesses[i].buffer);
        plan->promotes |= loop->accesses[i].promoted;
    }
    gather_variables(plan, loop);
    struct error error;
    if (!sort_variables(plan, &error) && !loop->failure)
        loop->failure = task_failure(loop, error.status, error.text);
    add_plan_check(client, plan);
    return plan;
}

static void plan_put(struct plan *plan)
{
    if (--plan->references > 0)
        return;
    if (plan->graph)
        graph_forget(&plan->loop->client->engine->device.exec, plan->graph);
    task_free(plan->loop);
    free(plan->variables.items);
    free(plan->signature.items);
    free(plan);
}

void plan_task_release(struct task *task)
{
    cursor_free(task);
    plan_put(plan_task_of(task)->plan);
}

void plan_release(struct plan *plan, struct client *client)
{
    for (uint32_t i = 0; i < plan->loop->access_count; i++) {
        struct buffer *buffer = plan->loop->accesses[i].buffer;
        buffer_release(buffer, buffer->is_gate ? NULL : client);
    }
    plan_put(plan);
}

/* Binds all that it can, so that a refused run poisons the buffers that it was meant to write. */
static bool bind_uses(struct use *uses, uint64_t stamp, const struct binding *bindings,
                      size_t count, struct error *error)
{
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        const struct buffer *recorded = bindings[i].recorded;
        struct buffer *buffer = bindings[i].buffer;
        if (recorded->node.in_task.stamp != stamp) {
            sound = error_set(error, GPUTASK_INVALID, "the plan does not use %s",
                              buffer_describe(recorded).text);
            continue;
        }
        struct use *use = &uses[recorded->node.in_task.index];
        if (use->buffer != recorded && use->buffer != buffer)
            sound = error_set(error, GPUTASK_INVALID, "%s is bound twice",
                              buffer_describe(recorded).text);
        if (!layout_equal(&recorded->layout, &buffer->layout))
            sound = error_set(
                error, GPUTASK_INVALID, "%s cannot take the place of %s: the type or shape differs",
                layout_describe(&buffer->layout).text, layout_describe(&recorded->layout).text);
        use->buffer = buffer;
    }
    return sound;
}

static bool check_variables(const struct plan_task *run, struct error *error)
{
    const struct plan *plan = run->plan;
    qsort(run->variables, run->variable_count, sizeof *run->variables, variable_compare);
    for (uint32_t i = 0; i < run->variable_count; i++) {
        const struct variable *given = &run->variables[i];
        const struct variable *recorded =
            variable_find(plan->variables.items, plan->variables.count, given->number);
        if (!recorded)
            return error_set(error, GPUTASK_INVALID, "the plan has no variable %u", given->number);
        if (recorded->type != given->type)
            return error_set(error, GPUTASK_INVALID, "variable %u is %s, but was given %s",
                             given->number, type_name(recorded->type), type_name(given->type));
        if (i > 0 && given[-1].number == given->number)
            return error_set(error, GPUTASK_INVALID, "variable %u is set twice", given->number);
    }
    return true;
}

void add_plan_run(struct client *client, struct plan *plan, const struct binding *bindings,
                  size_t binding_count, const struct variable *variables, size_t variable_count)
{
    const struct task *loop = plan->loop;
    uint64_t stamp = next_stamp();
    struct use *uses = must(calloc(loop->access_count + 1, sizeof *uses));
    for (uint32_t i = 0; i < loop->access_count; i++) {
        uses[i] = (struct use){loop->accesses[i].buffer, loop->accesses[i].mode, NOT_PASSED,
                               loop->accesses[i].replaces};
        uses[i].buffer->node.in_task = (struct listing){stamp, i};
    }
    struct error error;
    bool bound = bind_uses(uses, stamp, bindings, binding_count, &error);

    struct task *task =
        plan_task_create(client, TASK_PLAN_RUN, plan, uses, loop->access_count,
                         variable_count * sizeof *variables + binding_count * sizeof(uint32_t));
    struct plan_task *run = plan_task_of(task);
    free(uses);
    task->has_checks = loop->has_checks;
    run->variables = (struct variable *)(run + 1);
    run->variable_count = (uint32_t)variable_count;
    if (variable_count)
        memcpy(run->variables, variables, variable_count * sizeof *variables);
    run->rebound = (uint32_t *)(run->variables + variable_count);
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (task->accesses[i].buffer != loop->accesses[i].buffer)
            run->rebound[run->rebound_count++] = i;
    session_name(client, task);
    if (!task->failure && !(bound && check_variables(run, &error)))
        task->failure = task_failure(task, error.status, error.text);
    session_append(client, task);
}

struct failure *plan_task_check(const struct task *task)
{
    const struct plan_task *run = plan_task_of(task);
    struct plan *plan = run->plan;
    struct failure *failure = loop_check(plan->loop);
    struct error error;
    if (failure || run->variable_count == 0)
        return failure;
    if (!plan->knows_conversions) {
        plan->variables.count = 0;
        gather_variables(plan, plan->loop);
        sort_variables(plan, &error);
        plan->knows_conversions = true;
    }
    for (size_t i = 0; i < plan->variables.count; i++) {
        const struct variable *slot = &plan->variables.items[i];
        const struct variable *given =
            slot->converted ? variable_find(run->variables, run->variable_count, slot->number)
                            : NULL;
        if (given && !number_convert(&(uint64_t){given->value}, slot->type, slot->converted)) {
            number_refuse("variable", slot->number, given->value, slot->type, slot->converted,
                          &error);
            return task_failure(task, error.status, error.text);
        }
    }
    return NULL;
}
