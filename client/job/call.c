#include "client/job/call.h"

#include <ctype.h>
#include <inttypes.h>

#include "client/job/results.h"
#include "common/types.h"
#include "common/util.h"

/* In the order of job_task_kind, from JOB_COPY. */
static const char *const call_names[] = {"copy", "swap", "fill",  "save", "gemm",
                                         "syrk", "trsm", "potrf", NULL};

#define KEYS(...) WORDS("call", "name", __VA_ARGS__)

static const struct {
    const char *const *buffers; /* In the order of the library's function. */
    const char *const *keys;
} calls[] = {
    [JOB_COPY] = {WORDS("to", "from"), KEYS("from", "to")},
    [JOB_SWAP] = {WORDS("a", "b"), KEYS("a", "b")},
    [JOB_FILL] = {WORDS("to"), KEYS("to", "value")},
    [JOB_SAVE] = {WORDS("from"), KEYS("from", "to")},
    [JOB_GEMM] = {WORDS("a", "b", "c"),
                  KEYS("a", "b", "c", "alpha", "beta", "transpose_a", "transpose_b")},
    [JOB_SYRK] = {WORDS("a", "c"), KEYS("a", "c", "alpha", "beta", "transpose_a")},
    [JOB_TRSM] = {WORDS("a", "b"), KEYS("a", "b", "alpha", "transpose_a", "side")},
    [JOB_POTRF] = {WORDS("a"), KEYS("a")},
};

struct operands {
    size_t count;
    struct node nodes[3];
    gputask_layout layouts[3];
    bool unknown; /* Some layout. */
};

struct matrix {
    uint64_t rows, columns;
};

static struct matrix matrix_of(const gputask_layout *layout, bool transposed)
{
    uint64_t columns = layout->rank == 2 ? layout->shape[1] : 1;

    return transposed ? (struct matrix){columns, layout->shape[0]}
                      : (struct matrix){layout->shape[0], columns};
}

static bool check_types(struct reader *reader, const struct operands *operands)
{
    const gputask_layout *first = &operands->layouts[0];

    for (size_t i = 0; i < operands->count; i++) {
        const gputask_layout *layout = &operands->layouts[i];
        const struct node *node = &operands->nodes[i];

        if ((layout->type != GPUTASK_F32 && layout->type != GPUTASK_F64) || layout->rank < 1 ||
            layout->rank > 2)
            return refuse(reader, node, "expected a matrix or vector of f32 or f64, and '%s' is %s",
                          node->text, layout_describe(layout).text);
        if (layout->type != first->type)
            return refuse(reader, node, "the types differ: '%s' is %s, and '%s' is %s",
                          operands->nodes[0].text, type_name(first->type), node->text,
                          type_name(layout->type));
    }
    return true;
}

static bool check_shape(struct reader *reader, const struct operands *operands, size_t index,
                        bool transposed, struct matrix needed)
{
    const gputask_layout *layout = &operands->layouts[index];
    struct matrix actual = matrix_of(layout, transposed);

    if (actual.rows == needed.rows && actual.columns == needed.columns)
        return true;
    return refuse(reader, &operands->nodes[index],
                  "the shape of '%s'%s must be %" PRIu64 " x %" PRIu64 ", and it is %s",
                  operands->nodes[index].text, transposed ? ", once transposed," : "", needed.rows,
                  needed.columns, layout_describe(layout).text);
}

static bool check_shapes(struct reader *reader, const struct operands *operands,
                         const struct job_task *task)
{
    bool transpose_a = task->flags & GPUTASK_TRANSPOSE_A;
    bool transpose_b = task->flags & GPUTASK_TRANSPOSE_B;
    struct matrix a = matrix_of(&operands->layouts[0], transpose_a);
    struct matrix square = {a.rows, a.rows};

    if (task->kind == JOB_POTRF)
        return check_shape(reader, operands, 0, false, square);
    if (task->kind == JOB_SYRK)
        return check_shape(reader, operands, 1, false, square);

    struct matrix b = matrix_of(&operands->layouts[1], transpose_b);
    if (task->kind == JOB_GEMM)
        return check_shape(reader, operands, 1, transpose_b,
                           (struct matrix){a.columns, b.columns}) &&
               check_shape(reader, operands, 2, false, (struct matrix){a.rows, b.columns});
    return check_shape(reader, operands, 0, transpose_a, square) &&
           check_shape(reader, operands, 1, false,
                       task->flags & GPUTASK_RIGHT ? (struct matrix){b.rows, a.rows}
                                                   : (struct matrix){a.rows, b.columns});
}

static bool read_algebra(struct reader *reader, const struct node *node,
                         const struct operands *operands, struct job_task *task)
{
    size_t last = operands->count - 1;
    size_t side = 0;

    task->alpha = 1;
    if (!read_element(reader, node_get(node, "alpha"), GPUTASK_F64, &task->alpha) ||
        !read_element(reader, node_get(node, "beta"), GPUTASK_F64, &task->beta) ||
        !read_flag(reader, node_get(node, "transpose_a"), GPUTASK_TRANSPOSE_A, &task->flags) ||
        !read_flag(reader, node_get(node, "transpose_b"), GPUTASK_TRANSPOSE_B, &task->flags) ||
        !read_choice(reader, node_get(node, "side"), "side", WORDS("left", "right"), &side))
        return false;
    task->flags |= side ? GPUTASK_RIGHT : 0;
    for (size_t i = 0; i < last; i++)
        if (task->buffers[i] == task->buffers[last])
            return refuse(reader, &operands->nodes[last],
                          "'%s' takes the result, so it cannot be an input too",
                          operands->nodes[last].text);
    return operands->unknown ||
           (check_types(reader, operands) && check_shapes(reader, operands, task));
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

/* Taken as it stands, such a name would leave only the last snapshot. */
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

bool call_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    struct operands operands = {0};
    const struct node *value;
    size_t index;

    if (!read_choice(reader, node_get(node, "call"), "call", call_names, &index))
        return false;
    task->kind = (enum job_task_kind)(JOB_COPY + index);
    if (!read_keys(reader, node, calls[task->kind].keys))
        return false;

    const char *const *keys = calls[task->kind].buffers;
    for (size_t i = 0; i < COUNT_OF(operands.nodes) && keys[i]; i++) {
        if (!read_required(reader, node, keys[i], &value) ||
            !read_array(reader, value, &task->buffers[i]))
            return false;

        const struct job_buffer *buffer = &reader->job->buffers.items[task->buffers[i]];
        operands.count++;
        operands.nodes[i] = *value;
        operands.layouts[i] = buffer->layout;
        operands.unknown = operands.unknown || !buffer->layout_known;
    }

    switch (task->kind) {
    case JOB_COPY:
        return check_copy(reader, &operands);
    case JOB_SWAP:
        return check_swap(reader, &operands);
    case JOB_FILL:
        return read_required(reader, node, "value", &value) &&
               (operands.unknown ||
                read_element(reader, value, operands.layouts[0].type, &task->element));
    case JOB_SAVE:
        return read_save(reader, node, task);
    default:
        return read_algebra(reader, node, &operands, task);
    }
}
