#include "client/job/call.h"

#include <ctype.h>

#include "client/job/results.h"
#include "common/types.h"
#include "common/util.h"

/* The calls that are not routines, in the order of job_task_kind from JOB_COPY. */
static const struct {
    const char *name;
    const char *buffers[2];  /* In the order of the library's function. */
    const char *const *keys; /* In the order in which to suggest them. */
} builtins[] = {
    {"copy", {"to", "from"}, WORDS("call", "name", "from", "to")},
    {"swap", {"a", "b"}, WORDS("call", "name", "a", "b")},
    {"fill", {"to"}, WORDS("call", "name", "to", "value")},
    {"save", {"from"}, WORDS("call", "name", "from", "to")},
};

struct operands {
    size_t count;
    struct node nodes[ROUTINE_MAX_OPERANDS];
    gputask_layout layouts[ROUTINE_MAX_OPERANDS];
    bool unknown; /* The layout of at least one is not known yet. */
};

static bool read_operand(struct reader *reader, const struct node *node, const char *key,
                         struct operands *operands, struct job_task *task)
{
    size_t index = operands->count++;
    const struct node *value;

    if (!read_required(reader, node, key, &value) ||
        !read_array(reader, value, &task->buffers[index]))
        return false;

    const struct job_buffer *buffer = &reader->job->buffers.items[task->buffers[index]];
    operands->nodes[index] = *value;
    operands->layouts[index] = buffer->layout;
    if (!buffer->layout_known)
        operands->unknown = true;
    return true;
}

/* Points at the first operand that is not a matrix, or not of the first one's type. */
static bool check_types(struct reader *reader, const struct operands *operands)
{
    const gputask_layout *first = &operands->layouts[0];

    for (size_t i = 0; i < operands->count; i++) {
        const gputask_layout *layout = &operands->layouts[i];
        const struct node *node = &operands->nodes[i];

        if (!layout_is_matrix(layout))
            return refuse(reader, node, "expected a matrix or vector of f32 or f64, and '%s' is %s",
                          node->text, layout_describe(layout).text);
        if (layout->type != first->type)
            return refuse(reader, node, "the types differ: '%s' is %s, and '%s' is %s",
                          operands->nodes[0].text, type_name(first->type), node->text,
                          type_name(layout->type));
    }
    return true;
}

/* Runs the routine's own check, and words a failure with the job's names. */
static bool check_routine(struct reader *reader, const struct node *node,
                          const struct operands *operands, const struct job_task *task)
{
    const gputask_layout *layouts[ROUTINE_MAX_OPERANDS];
    struct error error;
    struct routine_check check = {.operands = layouts, .flags = task->flags, .error = &error};

    for (size_t i = 0; i < operands->count; i++)
        layouts[i] = &operands->layouts[i];
    if (task->call.routine->check(&check))
        return true;

    struct routine_mismatch mismatch = check.mismatch;
    if (mismatch.kind == MISMATCH_TYPES && !check_types(reader, operands))
        return false;
    if (mismatch.kind != MISMATCH_SHAPE)
        return refuse(reader, node, "%s", error.text);
    const struct node *operand = &operands->nodes[mismatch.operand];
    return refuse(reader, operand, "the shape of '%s'%s must be %d x %d, and it is %s",
                  operand->text, mismatch.transposed ? ", once transposed," : "", mismatch.rows,
                  mismatch.columns, layout_describe(layouts[mismatch.operand]).text);
}

static bool check_results_apart(struct reader *reader, const struct operands *operands,
                                const struct job_task *task)
{
    for (size_t i = 0; i < operands->count; i++)
        for (size_t j = 0; j < operands->count; j++)
            if (task->call.routine->operands[i].mode != GPUTASK_READ && j != i &&
                task->buffers[j] == task->buffers[i])
                return refuse(reader, &operands->nodes[i],
                              "'%s' takes the result, so it cannot be an input too",
                              operands->nodes[i].text);
    return true;
}

static bool read_routine_keys(struct reader *reader, const struct node *node,
                              const struct routine *routine)
{
    const char *keys[3 + ROUTINE_MAX_OPERANDS + ROUTINE_MAX_SCALARS + ROUTINE_MAX_FLAGS] = {"call",
                                                                                            "name"};
    size_t count = 2;

    for (size_t i = 0; i < routine_operand_count(routine); i++)
        keys[count++] = routine->operands[i].name;
    for (size_t i = 0; i < routine_scalar_count(routine); i++)
        keys[count++] = routine->scalars[i].name;
    for (size_t i = 0; i < routine_flag_count(routine); i++)
        keys[count++] = routine->flags[i].name;
    return read_keys(reader, node, keys);
}

static bool read_routine_flag(struct reader *reader, const struct node *node,
                              const struct routine_flag *flag, uint32_t *flags)
{
    const struct node *value = node_get(node, flag->name);
    size_t is_on = 0;

    if (!flag->words[0])
        return read_flag(reader, value, flag->bit, flags);
    if (!read_choice(reader, value, flag->name, WORDS(flag->words[0], flag->words[1]), &is_on))
        return false;
    *flags |= is_on ? flag->bit : 0;
    return true;
}

static bool read_routine(struct reader *reader, const struct node *node,
                         const struct routine *routine, struct job_task *task)
{
    struct operands operands = {0};

    task->kind = JOB_ROUTINE;
    task->call.routine = routine;
    if (!read_routine_keys(reader, node, routine))
        return false;
    for (size_t i = 0; i < routine_operand_count(routine); i++)
        if (!read_operand(reader, node, routine->operands[i].name, &operands, task))
            return false;
    for (size_t i = 0; i < routine_scalar_count(routine); i++) {
        task->call.scalars[i] = routine->scalars[i].default_value;
        if (!read_element(reader, node_get(node, routine->scalars[i].name), GPUTASK_F64,
                          &task->call.scalars[i]))
            return false;
    }
    for (size_t i = 0; i < routine_flag_count(routine); i++)
        if (!read_routine_flag(reader, node, &routine->flags[i], &task->flags))
            return false;
    return check_results_apart(reader, &operands, task) &&
           (operands.unknown || check_routine(reader, node, &operands, task));
}

static bool check_copy(struct reader *reader, const struct operands *operands)
{
    const gputask_layout *to = &operands->layouts[0];
    const gputask_layout *from = &operands->layouts[1];

    return operands->unknown || (to->type == from->type && to->elements == from->elements) ||
           refuse(reader, &operands->nodes[0],
                  "a copy needs one type and one number of elements, and '%s' is %s but '%s' is %s",
                  operands->nodes[1].text, layout_describe(from).text, operands->nodes[0].text,
                  layout_describe(to).text);
}

static bool check_swap(struct reader *reader, const struct operands *operands)
{
    const gputask_layout *a = &operands->layouts[0];
    const gputask_layout *b = &operands->layouts[1];

    return operands->unknown || layout_equal(a, b) ||
           refuse(reader, &operands->nodes[1],
                  "a swap needs one type and one shape, and '%s' is %s but '%s' is %s",
                  operands->nodes[0].text, layout_describe(a).text, operands->nodes[1].text,
                  layout_describe(b).text);
}

/* As in %05d or %i, but not in 5%damping. */
static bool is_printf_counter(const char *spec)
{
    const char *end = spec + strspn(spec, "0123456789.l");

    return strspn(end, "diu") > 0 && (*spec == '0' || !isalpha((unsigned char)end[1]));
}

/* Finds a counter such as %d or {i} in a file's name. Taken literally, such a name would keep
 * only the last snapshot. */
static bool has_foreign_counter(const char *name)
{
    for (const char *c = name; (c = strpbrk(c, "{%")); c++)
        if (*c == '{' ? strncmp(c, JOB_COUNTER, strlen(JOB_COUNTER)) != 0
                      : is_printf_counter(c + 1))
            return true;
    return false;
}

static bool read_save(struct reader *reader, const struct node *node, struct job_task *task)
{
    struct job_file file = {.buffer = task->buffers[0]};
    const struct node *to;

    if (!read_required(reader, node, "to", &to) || !read_destination(reader, to, &file))
        return false;
    if (has_foreign_counter(basename(file.path)))
        return refuse(reader, to,
                      "only " JOB_COUNTER
                      " counts snapshots: a file's name can have no other braces, and no %%d");
    task->save = reader->job->saves.count;
    VECTOR_PUSH(&reader->job->saves, file);
    return true;
}

static bool read_builtin(struct reader *reader, const struct node *node, size_t index,
                         struct job_task *task)
{
    const char *const *buffers = builtins[index].buffers;
    struct operands operands = {0};
    const struct node *value;

    task->kind = (enum job_task_kind)(JOB_COPY + index);
    if (!read_keys(reader, node, builtins[index].keys))
        return false;
    for (size_t i = 0; i < COUNT_OF(builtins[index].buffers) && buffers[i]; i++)
        if (!read_operand(reader, node, buffers[i], &operands, task))
            return false;

    switch (task->kind) {
    case JOB_COPY:
        return check_copy(reader, &operands);
    case JOB_SWAP:
        return check_swap(reader, &operands);
    case JOB_FILL:
        return read_required(reader, node, "value", &value) &&
               (operands.unknown ||
                read_element(reader, value, operands.layouts[0].type, &task->element));
    default:
        return read_save(reader, node, task);
    }
}

bool call_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    const size_t first_routine = COUNT_OF(builtins);
    const char *names[COUNT_OF(builtins) + ROUTINE_COUNT + 1] = {0};
    size_t index;

    for (size_t i = 0; i < first_routine + ROUTINE_COUNT; i++)
        names[i] = i < first_routine ? builtins[i].name : routines[i - first_routine].name;
    if (!read_choice(reader, node_get(node, "call"), "call", names, &index))
        return false;
    return index < first_routine
               ? read_builtin(reader, node, index, task)
               : read_routine(reader, node, &routines[index - first_routine], task);
}
