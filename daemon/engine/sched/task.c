/* Makes and frees the records of tasks. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/engine/sched/internal.h"

enum { SIZE_STEP = 64, MAX_SPARE_BYTES = 8 << 20 };

static struct task *take(struct task_store *store, size_t size)
{
    size_t class = size / SIZE_STEP;
    struct task *task = class < COUNT_OF(store->spare) ? store->spare[class] : NULL;
    if (!task)
        return must(malloc(size));
    store->spare[class] = task->next;
    store->spare_bytes -= size;
    return task;
}

static void give(struct task_store *store, struct task *task)
{
    size_t class = task->size / SIZE_STEP;
    if (class >= COUNT_OF(store->spare) || store->spare_bytes >= MAX_SPARE_BYTES) {
        free(task);
        return;
    }
    task->next = store->spare[class];
    store->spare[class] = task;
    store->spare_bytes += task->size;
}

void task_store_free(struct task_store *store)
{
    for (size_t class = 0; class < COUNT_OF(store->spare); class ++)
        while (store->spare[class])
            free(take(store, class * SIZE_STEP));
}

static inline void add_access(struct task *task, const struct use *use)
{
    struct buffer *buffer = use->buffer;
    uint8_t mode = modes_share(use->mode, use->mode) ? (uint8_t)use->mode : GPUTASK_WRITE;
    if (buffer->node.in_task.stamp != task->serial)
        buffer->node.in_task = (struct listing){task->serial, task->access_count};
    task->accesses[task->access_count++] = (struct access){.buffer = buffer,
                                                           .task = task,
                                                           .position = use->position,
                                                           .mode = mode,
                                                           .replaces = use->replaces};
    struct access *first = &task->accesses[buffer->node.in_task.index];
    first->claim = modes_merge(first->claim, mode);
    buffer->accesses++;
}

struct task *task_create(struct client *client, const struct task_kind *kind, struct buffer *gate,
                         const struct use *uses, size_t use_count, size_t payload)
{
    size_t size = sizeof(struct task) + (use_count + !!gate) * sizeof(struct access) + payload;
    size = roundup(size, SIZE_STEP);

    static const struct task blank;
    struct task *task = take(&client->engine->tasks, size);
    *task = blank;
    task->kind = kind;
    task->name = kind->name;
    task->client = client;
    task->serial = next_stamp();
    task->charge = task->size = (uint32_t)size;
    task->priority = (int8_t)client->priority;
    for (size_t i = 0; i < use_count; i++)
        add_access(task, &uses[i]);
    if (gate)
        add_access(task, &(struct use){gate, GPUTASK_READ, NOT_PASSED, false});
    return task;
}

void task_free(struct task *task)
{
    if (task->report)
        report_release(task);
    if (task->kind->release)
        task->kind->release(task);
    if (task->failure)
        failure_release(task->failure);
    if (task->label)
        free(task->label);
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct buffer *buffer = task->accesses[i].buffer;
        size_t *count = task->finished ? &buffer->mentions : &buffer->accesses;
        if (--*count == 0 && buffer->owners == 0)
            buffer_settle(buffer);
    }
    give(&task->client->engine->tasks, task);
}

void task_release(struct task *task)
{
    if (!task->kept_by) {
        task_free(task);
        return;
    }
    /* Its buffers' memory can leave as if the task were gone. Only their records must stay. */
    task->finished = true;
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct buffer *buffer = task->accesses[i].buffer;
        buffer->mentions++;
        if (--buffer->accesses == 0 && buffer->owners == 0)
            buffer_settle(buffer);
    }
}

static bool starts_with_word(const char *text, const char *word)
{
    return strncmp(text, word, strlen(word)) == 0 && text[strlen(word)] == ' ';
}

struct failure *task_failure(const struct task *task, gputask_status status, const char *cause)
{
    /* A kernel's name can be long enough to crowd out the cause. */
    char name[256];
    snprintf(name, sizeof name, "%s", task->name);
    if (task->label && starts_with_word(task->label, name))
        return failure_create(status, "%s: %s", task->label, cause);
    if (task->label)
        return failure_create(status, "%s (%s): %s", task->label, name, cause);
    if (task->number)
        return failure_create(status, "task %" PRIu64 " (%s): %s", task->number, name, cause);
    return failure_create(status, "%s: %s", name, cause);
}

enum outcome turn_fail(struct turn *turn, const struct task *task, const struct error *error)
{
    turn->task->failure = task_failure(task, error->status, error->text);
    return OUTCOME_FAILED;
}
