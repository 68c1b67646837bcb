#include "client/job/tasks.h"

#include <stdlib.h>

#include "client/job/access.h"
#include "client/job/call.h"
#include "client/job/launch.h"
#include "client/job/map.h"
#include "client/job/text.h"
#include "common/types.h"
#include "proto/wire.h"

enum { MAX_TASKS = 200000, MAX_LABEL_PART = 118 };

_Static_assert(2 * MAX_LABEL_PART + sizeof " at :4294967295" <= WIRE_MAX_NAME, "a label fits");

static bool repeat_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    task->kind = JOB_REPEAT;
    return read_keys(reader, node, WORDS("repeat", "name", "tasks")) &&
           read_size(reader, node_get(node, "repeat"), &task->passes);
}

static bool while_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    const struct node *condition = node_get(node, "while");
    size_t go_on = 0;

    task->kind = JOB_WHILE;
    task->passes = UINT64_MAX;
    if (!read_keys(reader, node, WORDS("while", "name", "limit", "on_limit", "tasks")) ||
        !read_array(reader, condition, &task->buffers[0]) ||
        !read_size(reader, node_get(node, "limit"), &task->passes) ||
        !read_choice(reader, node_get(node, "on_limit"), "on_limit", WORDS("fail", "continue"),
                     &go_on))
        return false;
    task->flags = go_on ? GPUTASK_CONTINUE_ON_LIMIT : 0;

    const gputask_layout *layout = layout_of(reader, task->buffers[0]);
    return !layout || (layout->elements == 1 && !type_is_float(layout->type)) ||
           refuse(reader, condition, "a condition is one integer or bool, and '%s' is %s",
                  condition->text, layout_describe(layout).text);
}

#define KIND_KEYS "map", "kernel", "call", "repeat", "while"

static const char *const kind_keys[] = {KIND_KEYS, NULL};
static bool (*const kind_readers[])(struct reader *, const struct node *, struct job_task *) = {
    map_read, launch_read, call_read, repeat_read, while_read,
};

static bool read_kind(struct reader *reader, const struct node *node, size_t *kind)
{
    const struct node *found = NULL;

    for (size_t i = 0; i < node->count; i++) {
        const struct node *key = &node->entries[i].key;

        if (!words_find(kind_keys, key->text, kind))
            continue;
        if (found)
            return refuse(reader, key, "a task cannot have both '%s' and '%s'", found->text,
                          key->text);
        found = key;
    }
    if (found)
        return true;
    /* The kind of task may just be misspelt, in which case this suggests the right key. */
    if (read_keys(reader, node,
                  WORDS(KIND_KEYS, ACCESS_KEYS, "name", "over", "reduce", "threads", "grid",
                        "block", "shared_memory", "cooperative", "args", "tasks", "limit",
                        "on_limit", "from", "to", "value", "a", "b", "c", "alpha", "beta",
                        "transpose_a", "transpose_b", "side")))
        refuse(reader, node, "a task needs one of 'map', 'kernel', 'call', 'repeat' and 'while'");
    return false;
}

/* Returns text to free(), cut between characters. */
static char *label_part(const char *text)
{
    char *part = text_escape(text, TEXT_ONE_LINE);
    size_t length = strnlen(part, MAX_LABEL_PART);

    while ((part[length] & 0xc0) == 0x80)
        length--;
    part[length] = '\0';
    return part;
}

static const char *label_of(struct reader *reader, const struct node *node, const char *name)
{
    char *what = label_part(name);
    char *file = label_part(job_file_name(reader));
    char *label = text_format("%s at %s:%u", what, file, node->line);

    free(what);
    free(file);
    return pool_keep(&reader->job->pool, label);
}

static bool count_task(struct reader *reader, const struct node *node, const struct job_task *task)
{
    struct job *job = reader->job;
    size_t accesses = 0;

    for (size_t i = task->first_arg; i < job->args.count; i++)
        accesses += job->args.items[i].arg.kind != GPUTASK_ARG_SCALAR;
    if (accesses > WIRE_MAX_ACCESSES)
        return refuse(reader, node, "a task is limited to %d accesses", WIRE_MAX_ACCESSES);
    return ++job->task_count <= MAX_TASKS ||
           refuse(reader, node, "a job is limited to %d tasks; a repeat counts its own once",
                  MAX_TASKS);
}

static bool read_task(struct reader *reader, const struct node *node, unsigned depth)
{
    struct job *job = reader->job;
    struct job_task task = {.first_arg = job->args.count};
    const char *name = NULL;
    size_t kind = 0;

    if (node->kind != NODE_MAPPING)
        return refuse_found(reader, node, "a task");
    if (!read_text(reader, node_get(node, "name"), &name))
        return false;
    reader->subject_kind = "task";
    reader->subject = name;
    if (!read_kind(reader, node, &kind) || !kind_readers[kind](reader, node, &task))
        return false;

    bool loop = task.kind == JOB_REPEAT || task.kind == JOB_WHILE;
    task.named = name != NULL;
    if (!name)
        name =
            loop || task.kind == JOB_MAP ? kind_keys[kind] : node_get(node, kind_keys[kind])->text;
    task.title = name;
    task.line = node->line;
    task.label = label_of(reader, node, name);
    task.arg_count = job->args.count - task.first_arg;
    VECTOR_PUSH(&job->tasks, task);
    if (!loop)
        return count_task(reader, node, &task);

    if (depth == WIRE_MAX_LOOP_DEPTH)
        return refuse(reader, node, "loops are limited to a depth of %d", WIRE_MAX_LOOP_DEPTH);
    if (!tasks_read(reader, node, depth + 1))
        return false;
    VECTOR_PUSH(&job->tasks, (struct job_task){.kind = JOB_LOOP_END});
    return true;
}

bool tasks_read(struct reader *reader, const struct node *parent, unsigned depth)
{
    const struct node *list;
    const struct node *items;

    if (!read_required(reader, parent, "tasks", &list))
        return false;

    size_t count = list_items(list, &items);
    for (size_t i = 0; i < count; i++) {
        reader->subject = NULL;
        if (!read_task(reader, &items[i], depth))
            return false;
    }
    reader->subject = NULL;
    return true;
}
