#include "daemon/engine/task.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/engine/cursor.h"
#include "daemon/engine/plan.h"
#include "daemon/engine/record.h"
#include "daemon/engine/state.h"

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
    bool shares = use->mode == GPUTASK_READ || use->mode == GPUTASK_ACCUMULATE;
    uint8_t mode = shares ? (uint8_t)use->mode : GPUTASK_WRITE;
    if (buffer->in_task.stamp != task->serial)
        buffer->in_task = (struct listing){task->serial, task->access_count};
    task->accesses[task->access_count++] = (struct access){.buffer = buffer,
                                                           .task = task,
                                                           .position = use->position,
                                                           .mode = mode,
                                                           .replaces = use->replaces};
    struct access *first = &task->accesses[buffer->in_task.index];
    first->claim = modes_merge(first->claim, mode);
    buffer->accesses++;
}

struct task *task_create(struct client *client, enum task_kind kind, struct kernel *kernel,
                         const struct use *uses, size_t use_count, size_t extra)
{
    struct engine *engine = client->engine;
    struct buffer *gate = kernel ? kernel->gate : NULL;
    size_t size = sizeof(struct task) + (use_count + !!gate) * sizeof(struct access) + extra;
    size = roundup(size, SIZE_STEP);

    static const struct task blank;
    struct task *task = take(&engine->tasks, size);
    *task = blank;
    task->client = client;
    task->serial = ++engine->stamps;
    task->charge = task->size = (uint32_t)size;
    task->kind = (uint8_t)kind;
    task->priority = (int8_t)client->priority;
    task->kernel = kernel ? kernel_retain(kernel) : NULL;
    for (size_t i = 0; i < use_count; i++)
        add_access(task, &uses[i]);
    if (gate)
        add_access(task, &(struct use){gate, GPUTASK_READ, NOT_PASSED, false});
    return task;
}

void task_finish(struct task *task)
{
    if (!task->keepers) {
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

void task_free(struct task *task)
{
    if (task->report)
        checks_release(task);
    if (task->cursor)
        cursor_free(task);
    if (task->kind == TASK_LOOP)
        body_free(task->body);
    if (task->kind == TASK_TRANSFER)
        free(task->transfer.parts.items);
    if (task->plan)
        plan_put(task->plan);
    if (task->kernel)
        kernel_release(task->kernel);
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

static const char *kind_name(const struct task *task)
{
    static const char *const kinds[] = {
        [TASK_COPY] = "copy",         [TASK_FILL] = "fill",       [TASK_SAVE] = "save",
        [TASK_LOOP] = "loop",         [TASK_REFUSAL] = "refused", [TASK_PLAN_RUN] = "plan",
        [TASK_STAGING] = "staging",   [TASK_ACQUIRE] = "acquire", [TASK_CHECK] = "plan",
        [TASK_TRANSFER] = "download", [TASK_LOOP_TEST] = "loop",  [TASK_RESTORE] = "upload",
    };
    if (task->kind == TASK_CALL)
        return routines[task->call->routine].name;
    if (task->kind == TASK_LOOP && task->body->is_plan)
        return "plan";
    if (task->kind == TASK_TRANSFER && task->transfer.upload)
        return "upload";
    return task->kernel ? task->kernel->name : kinds[task->kind];
}

const char *task_name(const struct task *task)
{
    return task->label ? task->label : kind_name(task);
}

static bool starts_with_word(const char *text, const char *word)
{
    return strncmp(text, word, strlen(word)) == 0 && text[strlen(word)] == ' ';
}

struct failure *task_failure(const struct task *task, const struct error *error)
{
    /* A kernel's name can be long enough to crowd out the cause. */
    char kind[256];
    struct error named;
    snprintf(kind, sizeof kind, "%s", kind_name(task));
    if (task->label && (task->kind == TASK_REFUSAL || starts_with_word(task->label, kind)))
        error_set(&named, error->status, "%s: %s", task->label, error->text);
    else if (task->label)
        error_set(&named, error->status, "%s (%s): %s", task->label, kind, error->text);
    else if (task->number)
        error_set(&named, error->status, "task %" PRIu64 " (%s): %s", task->number, kind,
                  error->text);
    else
        error_set(&named, error->status, "%s: %s", kind, error->text);
    return failure_create(&named);
}
