/* Plans: a loop of one pass that is kept, and run with other buffers and scalars. */
#include <stdlib.h>

#include "common/number.h"
#include "common/types.h"
#include "daemon/engine/binding.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/record.h"
#include "daemon/engine/state.h"

static int by_number(const void *a, const void *b)
{
    uint32_t x = ((const struct variable *)a)->number, y = ((const struct variable *)b)->number;
    return (x > y) - (x < y);
}

const struct variable *variable_find(const struct variable *variables, size_t count,
                                     uint32_t number)
{
    const struct variable key = {.number = number};
    return count ? bsearch(&key, variables, count, sizeof key, by_number) : NULL;
}

static void gather_variables(struct plan *plan, const struct task *task)
{
    for (uint32_t i = 0; i < task->variable_count; i++)
        VECTOR_PUSH(&plan->variables, task->variables[i]);
    for (size_t i = 0; task->kind == TASK_LOOP && i < task->body->tasks.count; i++)
        gather_variables(plan, task->body->tasks.items[i]);
}

static bool sort_variables(struct plan *plan, struct error *error)
{
    struct variable *variables = plan->variables.items;
    if (plan->variables.count)
        qsort(variables, plan->variables.count, sizeof *variables, by_number);
    for (size_t i = 1; i < plan->variables.count; i++)
        if (variables[i].number == variables[i - 1].number &&
            variables[i].type != variables[i - 1].type)
            return error_set(error, GPUTASK_INVALID, "variable %u is both %s and %s",
                             variables[i].number, type_name(variables[i - 1].type),
                             type_name(variables[i].type));
    return true;
}

static void attach(struct task *task, struct plan *plan)
{
    task->plan = plan;
    plan->references++;
    task->failure = failure_retain(plan->loop->failure);
    if (plan->promotes)
        task_inherit(task);
    task->unbound = plan->loop->unbound;
}

static void add_plan_check(struct client *client, struct plan *plan)
{
    VECTOR(struct use) gates = {0};
    for (uint32_t i = 0; i < plan->loop->access_count; i++)
        if (plan->loop->accesses[i].buffer->is_gate)
            VECTOR_PUSH(&gates, (struct use){plan->loop->accesses[i].buffer, GPUTASK_READ,
                                             NOT_PASSED, false});
    struct task *task = task_create(client, TASK_CHECK, NULL, gates.items, gates.count, 0);
    attach(task, plan);
    client_enqueue(client, task, client->open);
    free(gates.items);
}

void plan_begin(struct client *client)
{
    loop_begin(client, 1, NULL, 0);
}

struct plan *plan_end(struct client *client)
{
    struct plan *plan = must(calloc(1, sizeof *plan));
    struct task *loop = plan->loop = record_close(client);
    plan->references = 1;
    loop->body->is_plan = true;
    for (uint32_t i = 0; i < loop->access_count; i++) {
        buffer_retain(loop->accesses[i].buffer);
        plan->promotes |= loop->accesses[i].promoted;
    }
    gather_variables(plan, loop);
    struct error error;
    if (!sort_variables(plan, &error) && !loop->failure)
        loop->failure = task_failure(loop, &error);
    add_plan_check(client, plan);
    return plan;
}

void plan_release(struct plan *plan, struct client *client)
{
    for (uint32_t i = 0; i < plan->loop->access_count; i++) {
        struct buffer *buffer = plan->loop->accesses[i].buffer;
        buffer_release(buffer, buffer->is_gate ? NULL : client);
    }
    plan_put(plan);
}

void plan_put(struct plan *plan)
{
    if (--plan->references > 0)
        return;
    if (plan->graph)
        graph_forget(plan->loop->client->engine, plan->graph);
    task_free(plan->loop);
    free(plan->variables.items);
    free(plan->signature.items);
    free(plan);
}

/* Binds all that it can, so that a refused run spoils the buffers that it was meant to write. */
static bool bind_uses(struct use *uses, uint64_t stamp, const struct binding *bindings,
                      size_t count, struct error *error)
{
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        const struct buffer *recorded = bindings[i].recorded;
        struct buffer *buffer = bindings[i].buffer;
        if (recorded->in_task.stamp != stamp) {
            sound = error_set(error, GPUTASK_INVALID, "the plan does not use %s",
                              buffer_describe(recorded).text);
            continue;
        }
        struct use *use = &uses[recorded->in_task.index];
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

static bool check_variables(struct task *run, struct error *error)
{
    const struct plan *plan = run->plan;
    qsort(run->variables, run->variable_count, sizeof *run->variables, by_number);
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
    uint64_t stamp = ++client->engine->stamps;
    struct use *uses = must(calloc(loop->access_count + 1, sizeof *uses));
    for (uint32_t i = 0; i < loop->access_count; i++) {
        uses[i] = (struct use){loop->accesses[i].buffer, loop->accesses[i].mode, NOT_PASSED,
                               loop->accesses[i].replaces};
        uses[i].buffer->in_task = (struct listing){stamp, i};
    }
    struct error error;
    bool bound = bind_uses(uses, stamp, bindings, binding_count, &error);

    struct task *run =
        task_create(client, TASK_PLAN_RUN, NULL, uses, loop->access_count,
                    variable_count * sizeof *variables + binding_count * sizeof(uint32_t));
    free(uses);
    attach(run, plan);
    run->variables = task_extra(run);
    run->variable_count = (uint32_t)variable_count;
    if (variable_count)
        memcpy(run->variables, variables, variable_count * sizeof *variables);
    run->rebound.indices = (uint32_t *)(run->variables + variable_count);
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (run->accesses[i].buffer != loop->accesses[i].buffer)
            run->rebound.indices[run->rebound.count++] = i;
    client_name(client, run);
    if (!run->failure && !(bound && check_variables(run, &error)))
        run->failure = task_failure(run, &error);
    client_append(client, run);
}

struct failure *plan_check(const struct task *run)
{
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
            return task_failure(run, &error);
        }
    }
    return NULL;
}

void plan_bind(const struct task *run, bool on)
{
    const struct task *loop = run->plan->loop;
    for (uint32_t i = 0; i < run->rebound.count; i++) {
        uint32_t index = run->rebound.indices[i];
        loop->accesses[index].buffer->bound = (on ? run : loop)->accesses[index].buffer;
    }
}

static bool sign(struct plan *plan, size_t at, uint64_t word)
{
    VECTOR_RESERVE(&plan->signature, at + 1);
    bool same = at < plan->signature.count && plan->signature.items[at] == word;
    plan->signature.items[at] = word;
    return same;
}

bool plan_repeats(const struct task *run)
{
    struct plan *plan = run->plan;
    size_t at = 0;
    bool same = sign(plan, at++, (uint64_t)run->priority);
    same &= sign(plan, at++, checks_address(run));
    for (uint32_t i = 0; i < run->access_count; i++) {
        same &= sign(plan, at++, run->accesses[i].buffer->serial);
        same &= sign(plan, at++, run->accesses[i].buffer->address);
    }
    for (uint32_t i = 0; i < run->variable_count; i++) {
        same &= sign(plan, at++, run->variables[i].number);
        same &= sign(plan, at++, run->variables[i].value);
    }
    same &= at == plan->signature.count;
    plan->signature.count = at;
    return same;
}
