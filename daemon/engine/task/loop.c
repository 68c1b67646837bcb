/* Records loops. A loop is one task, which has the accesses of all the tasks in its body. */
#include "common/types.h"
#include "daemon/engine/task/internal.h"

void loop_begin(struct client *client, uint64_t count, struct buffer *condition, uint32_t flags)
{
    struct session *session = session_of(client);
    struct body *body = must(calloc(1, sizeof *body));
    struct recording recording = {body, NULL, session->label, ++session->numbered, false};
    session->label = NULL;
    body->count = count;
    if (condition) {
        const struct use use = {condition, GPUTASK_READ, NOT_PASSED, false};
        body->limit_fails = !(flags & GPUTASK_CONTINUE_ON_LIMIT);
        body->test = task_create(client, &task_kinds[TASK_PLACEMENT], NULL, &use, 1, 0);
        body->test->name = task_kinds[TASK_LOOP].name;
        body->test->number = recording.number;
    }
    if (condition && (condition->storage.size == 0 || condition->layout.elements != 1 ||
                      type_is_float(condition->layout.type)))
        recording.failure =
            failure_create(GPUTASK_INVALID, "a loop's condition is one integer or bool, not %s",
                           layout_describe(&condition->layout).text);
    VECTOR_PUSH(&session->recordings, recording);
}

typedef VECTOR(struct use) use_list;

/* loop_bind() fills in the modes. The loop replaces a buffer if the first task that uses it
 * does, and is sure to run. `earlier` is the number of uses that the tasks before that one have. */
static void list_use(use_list *uses, uint64_t stamp, struct buffer *buffer, bool replaces,
                     size_t earlier)
{
    struct listing *listing = &buffer->node.in_task;
    if (listing->stamp != stamp) {
        *listing = (struct listing){stamp, (uint32_t)uses->count};
        VECTOR_PUSH(uses, (struct use){buffer, 0, NOT_PASSED, replaces});
    } else if (listing->index >= earlier) {
        uses->items[listing->index].replaces &= replaces;
    }
}

static struct task *create_loop(struct client *client, struct body *body)
{
    use_list uses = {0};
    uint64_t stamp = next_stamp();
    VECTOR_RESERVE(&uses, 1);
    if (body->test)
        list_use(&uses, stamp, body->test->accesses[0].buffer, false, 0);
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        size_t earlier = uses.count;
        for (uint32_t j = 0; j < task->access_count; j++)
            list_use(&uses, stamp, task->accesses[j].buffer,
                     task->accesses[j].replaces && !body->test && body->count > 0, earlier);
    }
    struct task *loop = task_create(client, &task_kinds[TASK_LOOP], NULL, uses.items, uses.count,
                                    sizeof(struct body *));
    *(struct body **)task_payload(loop) = body;
    free(uses.items);
    return loop;
}

struct task *recording_close(struct client *client)
{
    struct session *session = session_of(client);
    struct recording recording = session->recordings.items[--session->recordings.count];
    struct body *body = recording.body;
    struct task *loop = create_loop(client, body);
    loop_bind(loop);
    for (size_t i = 0; i < body->tasks.count; i++) {
        loop->charge += body->tasks.items[i]->charge;
        loop->has_checks |= body->tasks.items[i]->has_checks;
        body->counted += body->tasks.items[i]->counted;
    }
    loop->failure = recording.failure;
    loop->label = recording.label;
    loop->number = recording.number;
    if (session->recordings.count == 0)
        session->recorded = 0;
    return loop;
}

void loop_end(struct client *client)
{
    const struct session *session = session_of(client);
    if (!session->recordings.items[0].is_plan && !client->exec.traced)
        body_drop_needless_fills(session->recordings.items[session->recordings.count - 1].body);
    session_append(client, recording_close(client));
}

void loop_release(struct task *loop)
{
    struct body *body = body_of(loop);
    cursor_free(loop);
    body_unfuse(body);
    for (size_t i = 0; i < body->tasks.count; i++)
        task_free(body->tasks.items[i]);
    if (body->test)
        task_free(body->test);
    loop_kernel_free(body->kernel);
    free(body->tasks.items);
    free(body);
}

static uint64_t unrolled_steps(const struct body *body)
{
    uint64_t steps;
    if (__builtin_mul_overflow(body->pass_steps, body->count, &steps) || steps > UINT32_MAX)
        return UINT32_MAX;
    return body->test ? steps + 1 : steps;
}

static bool is_graphable(const struct task *task)
{
    if (task_is(task, TASK_LAUNCH))
        return kernel_is_graphable(launch_of(task)->kernel->function, &launch_of(task)->geometry);
    return task_is(task, TASK_LOOP) ? body_of(task)->graphable : task->kind->emit != NULL;
}

struct failure *loop_check(const struct task *loop)
{
    struct body *body = body_of(loop);
    if (body->checked)
        return NULL;
    body->graphable = true;
    body->pass_steps = 0;
    for (size_t i = 0; i < body->tasks.count; i++) {
        const struct task *task = body->tasks.items[i];
        struct failure *failure = task->kind->check ? task->kind->check(task) : NULL;
        if (failure)
            return failure;
        body->graphable &= is_graphable(task);
        body->has_loop |= task_is(task, TASK_LOOP);
        body->pass_steps += task_is(task, TASK_LOOP) ? unrolled_steps(body_of(task)) : 1;
    }
    body->checked = true;
    return NULL;
}
