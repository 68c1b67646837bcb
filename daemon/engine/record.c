#include "daemon/engine/record.h"

#include <stdlib.h>

#include "common/types.h"
#include "daemon/engine/binding.h"
#include "daemon/engine/state.h"

enum { MAX_RECORDED_BYTES = 512 << 20 };

static struct recording *innermost(struct client *client)
{
    return &client->recordings.items[client->recordings.count - 1];
}

static void refuse(struct recording *recording, struct failure *failure)
{
    if (!recording->failure)
        recording->failure = failure_retain(failure);
}

static void refuse_with(struct recording *recording, const struct error *error)
{
    if (!recording->failure)
        recording->failure = failure_create(error);
}

void record_task(struct client *client, struct task *task)
{
    struct recording *recording = innermost(client);
    refuse(recording, task->failure);
    if (client->recorded <= MAX_RECORDED_BYTES) {
        client->recorded += task->size;
        VECTOR_PUSH(&recording->body->tasks, task);
        return;
    }
    struct error error;
    error_set(&error, GPUTASK_LIMIT, "the loop or plan is past the limit of %d MiB of tasks",
              MAX_RECORDED_BYTES >> 20);
    refuse_with(recording, &error);
    /* It is not kept, so it spoils its buffers by itself. */
    failure_replace(&task->failure, recording->failure);
    client_enqueue(client, task, client->open);
}

void record_cancel(struct client *client, struct failure *failure)
{
    if (client->recordings.count)
        refuse(&client->recordings.items[0], failure);
}

void body_free(struct body *body)
{
    for (size_t i = 0; i < body->tasks.count; i++)
        task_free(body->tasks.items[i]);
    if (body->test)
        task_free(body->test);
    free(body->tasks.items);
    free(body);
}

void loop_begin(struct client *client, uint64_t count, struct buffer *condition, uint32_t flags)
{
    struct body *body = must(calloc(1, sizeof *body));
    body->count = count;
    body->limit_fails = condition && !(flags & GPUTASK_CONTINUE_ON_LIMIT);
    VECTOR_PUSH(
        &client->recordings,
        (struct recording){.body = body, .label = client->label, .number = ++client->numbered});
    client->label = NULL;
    if (!condition)
        return;
    const struct use use = {condition, GPUTASK_READ, NOT_PASSED, false};
    body->test = task_create(client, TASK_LOOP_TEST, NULL, &use, 1, 0);
    body->test->number = client->numbered;
    if (condition->size == 0 || condition->layout.elements != 1 ||
        type_is_float(condition->layout.type)) {
        struct error error;
        error_set(&error, GPUTASK_INVALID, "a loop's condition is one integer or bool, not %s",
                  layout_describe(&condition->layout).text);
        refuse_with(innermost(client), &error);
    }
}

typedef VECTOR(struct use) use_list;

/* task_inherit() fills in the modes. The loop replaces a buffer if the first task that uses it
 * does, and is sure to run. `earlier` is the number of uses that the tasks before that one have. */
static void list_use(use_list *uses, uint64_t stamp, struct buffer *buffer, bool replaces,
                     size_t earlier)
{
    if (buffer->in_task.stamp != stamp) {
        buffer->in_task = (struct listing){stamp, (uint32_t)uses->count};
        VECTOR_PUSH(uses, (struct use){buffer, 0, NOT_PASSED, replaces});
    } else if (buffer->in_task.index >= earlier) {
        uses->items[buffer->in_task.index].replaces &= replaces;
    }
}

struct task *record_close(struct client *client)
{
    struct recording recording = *innermost(client);
    struct body *body = recording.body;
    client->recordings.count--;

    use_list uses = {0};
    uint64_t stamp = ++client->engine->stamps, charge = 0;
    VECTOR_RESERVE(&uses, 1);
    if (body->test)
        list_use(&uses, stamp, body->test->accesses[0].buffer, false, 0);
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        charge += task->charge;
        body->counted += task->counted;
        size_t earlier = uses.count;
        for (uint32_t j = 0; j < task->access_count; j++)
            list_use(&uses, stamp, task->accesses[j].buffer,
                     task->accesses[j].replaces && !body->test && body->count > 0, earlier);
    }
    struct task *loop = task_create(client, TASK_LOOP, NULL, uses.items, uses.count, 0);
    loop->body = body;
    task_inherit(loop);
    loop->charge += charge;
    loop->failure = recording.failure;
    loop->label = recording.label;
    loop->number = recording.number;
    free(uses.items);
    if (client->recordings.count == 0)
        client->recorded = 0;
    return loop;
}

void loop_end(struct client *client)
{
    client_append(client, record_close(client));
}

void record_discard(struct client *client)
{
    while (client->recordings.count)
        task_free(record_close(client));
}

static uint64_t unrolled_steps(const struct body *body)
{
    uint64_t steps;
    if (__builtin_mul_overflow(body->pass_steps, body->count, &steps) || steps > UINT32_MAX)
        return UINT32_MAX;
    return body->test ? steps + 1 : steps;
}

struct failure *loop_check(const struct task *loop)
{
    struct body *body = loop->body;
    if (body->checked)
        return NULL;
    body->graphable = true;
    body->pass_steps = 0;
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        struct failure *failure = task->kind == TASK_LOOP ? loop_check(task)
                                  : task->kernel          ? kernel_check(task)
                                                          : NULL;
        if (failure)
            return failure;
        body->has_checks |= task_has_checks(task);
        if (task->kind == TASK_LOOP) {
            body->has_loop = true;
            body->graphable &= task->body->graphable;
            body->pass_steps += unrolled_steps(task->body);
        } else {
            body->graphable &= task->kind == TASK_KERNEL
                                   ? launch_is_graphable(task)
                                   : task->kind == TASK_COPY || task->kind == TASK_FILL;
            body->pass_steps++;
        }
    }
    body->checked = true;
    return NULL;
}
