/* Reads a `map` task. Its operands are the buffers that it lists, and the parameters that its
 * body mentions. This file also finds the map's range, as the library will, so that a mistake is
 * reported with its line. */
#include "client/job/map.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/job/access.h"
#include "client/job/code.h"
#include "client/job/element.h"
#include "common/types.h"
#include "proto/wire.h"

static const char *const indices[] = {"i", "j", "k", NULL};

struct map {
    struct names mentioned; /* The variables in its body. */
    bool too_many_buffers;  /* If so, the body sees only the buffers that it mentions. */
    struct names listed;    /* Buffers and parameters, with their place in the job's arguments. */
    size_t operands;        /* Those of them that the body sees. */
};

static bool add_operand(struct reader *reader, struct map *map, const struct node *node,
                        const char *name, struct job_arg arg)
{
    map->operands += arg.arg.name != NULL;
    if (map->operands > MAP_MAX_OPERANDS)
        return refuse(reader, node, "a map is limited to %d buffers and parameters",
                      MAP_MAX_OPERANDS);
    names_set(&map->listed, name, reader->job->args.count);
    VECTOR_PUSH(&reader->job->args, arg);
    return true;
}

static const struct param *numeric_param(const struct reader *reader, const char *name)
{
    size_t index;

    if (!names_find(&reader->param_names, name, &index) ||
        reader->params.items[index].number.type == GPUTASK_TOKEN)
        return NULL;
    return &reader->params.items[index];
}

static bool check_name(struct reader *reader, const struct node *node)
{
    struct error error;

    return operand_name_check(node->text, &error) || refuse(reader, node, "%s", error.text);
}

static bool check_variable(struct reader *reader, const struct node *node)
{
    if (!check_name(reader, node))
        return false;
    if (numeric_param(reader, node->text))
        return refuse(reader, node, "'%s' is both a buffer and a parameter; rename one",
                      node->text);
    return true;
}

static bool add_buffer(struct reader *reader, const struct node *node, size_t buffer,
                       gputask_mode mode, void *context)
{
    const gputask_layout *layout = layout_of(reader, buffer);
    struct job_arg arg = access_of(buffer, mode);
    struct map *map = context;
    size_t earlier;

    if (names_find(&map->listed, node->text, &earlier)) {
        gputask_arg *merged = &reader->job->args.items[earlier].arg;

        if (mode == GPUTASK_REDUCE)
            return refuse(reader, node, "'%s' is reduced, so it can have no other access",
                          node->text);
        merged->mode = merged->mode == mode ? merged->mode : GPUTASK_RW;
        return true;
    }
    if ((layout && layout->type == GPUTASK_TOKEN) ||
        (map->too_many_buffers && mode != GPUTASK_REDUCE &&
         !names_find(&map->mentioned, node->text, &earlier)))
        arg.arg = gputask_also(arg.arg);
    else if (check_variable(reader, node))
        arg.arg.name = node->text;
    else
        return false;
    return add_operand(reader, map, node, node->text, arg);
}

static bool reduces(gputask_reduction reduction, gputask_type type)
{
    if (reduction >= GPUTASK_AND)
        return !type_is_float(type);
    return reduction >= GPUTASK_MIN || type != GPUTASK_BOOL;
}

static bool add_reduction(struct reader *reader, const struct entry *entry, struct map *map)
{
    const char *const *operations = WORDS("sum", "product", "min", "max", "and", "or", "xor");
    size_t buffer, operation;

    if (!read_array(reader, &entry->key, &buffer) ||
        !read_choice(reader, &entry->value, "reduction", operations, &operation))
        return false;

    const gputask_layout *layout = layout_of(reader, buffer);
    gputask_reduction reduction = (gputask_reduction)(GPUTASK_SUM + operation);
    if (layout && !reduces(reduction, layout->type))
        return refuse(reader, &entry->value, "'%s' is %s, which has no reduction by %s",
                      entry->key.text, type_name(layout->type), entry->value.text);
    if (!add_buffer(reader, &entry->key, buffer, GPUTASK_REDUCE, map))
        return false;
    reader->job->args.items[reader->job->args.count - 1].arg.reduction = (uint8_t)reduction;
    return true;
}

static bool add_reductions(struct reader *reader, const struct node *node, struct map *map)
{
    const struct entry *entries;
    size_t count;

    if (!read_entries(reader, node, &entries, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_reduction(reader, &entries[i], map))
            return false;
    return true;
}

/* Whether a parameter's text was probably meant as a number. Any other text is ignored, because
 * it may just share its name with a local variable of the body. */
static bool is_malformed_number(const char *text)
{
    return element_type_of(text) != GPUTASK_TOKEN ||
           element_parse(text, GPUTASK_F64, &(double){0}) ||
           (strpbrk(text, "0123456789") && !text[strspn(text, "0123456789+-.,_' ")]);
}

static bool add_param(struct reader *reader, const struct node *body, struct map *map,
                      const struct param *param)
{
    size_t earlier;

    if (names_find(&map->listed, param->number.name, &earlier))
        return true;
    if (param->number.type != GPUTASK_TOKEN)
        return check_name(reader, param->name) &&
               add_operand(reader, map, body, param->number.name,
                           (struct job_arg){.arg = param->number});
    return !is_malformed_number(param->value.text) ||
           refuse(reader, param->name,
                  "the map on line %u cannot see '%s', since '%.100s' is text; write a number "
                  "without quotes or separators, or as .nan or .inf",
                  body->line, param->number.name, param->value.text);
}

/* Adds only the parameters that the body mentions, so that a new parameter causes no
 * recompiling. */
static bool add_params(struct reader *reader, const struct node *body, struct map *map)
{
    const char *cursor = body->text;
    size_t number;

    for (const char *const *index = indices; *index; index++)
        if (numeric_param(reader, *index))
            return refuse(reader, numeric_param(reader, *index)->name,
                          "a numeric parameter cannot be called '%s', which is an index in the map "
                          "on line %u",
                          *index, body->line);
    for (char *name; (name = code_next_variable(&cursor));) {
        bool is_param = names_find(&reader->param_names, name, &number);

        free(name);
        if (is_param && !add_param(reader, body, map, &reader->params.items[number]))
            return false;
    }
    return true;
}

static void count_buffers(struct reader *reader, const struct node *node, struct map *map)
{
    const char *cursor = node_get(node, "map")->text;
    const struct node *items;
    size_t count = 0;

    for (const char *const *key = WORDS(ACCESS_KEYS); *key; key++)
        count += list_items(node_get(node, *key), &items);
    map->too_many_buffers = count > MAP_MAX_OPERANDS;
    for (char *name; map->too_many_buffers && (name = code_next_variable(&cursor));)
        names_set(&map->mentioned, pool_keep(&reader->job->pool, name), 0);
}

static void run_over(const gputask_layout *layout, struct job_task *task)
{
    if (!layout)
        return;
    task->map.rank = layout->rank;
    memcpy(task->map.over, layout->shape, sizeof task->map.over);
}

struct range {
    bool of_written;         /* False if it comes from the arrays that are read. */
    bool unknown;            /* A buffer that could decide it has no known layout. */
    const struct node *node; /* The first buffer that decides it. */
    const gputask_layout *layout;
};

static bool infer_range(struct reader *reader, const struct node *node, size_t buffer,
                        gputask_mode mode, void *context)
{
    const gputask_layout *layout = layout_of(reader, buffer);
    struct range *range = context;

    if (range->of_written ? mode != GPUTASK_WRITE && mode != GPUTASK_RW : mode != GPUTASK_READ)
        return true;
    range->unknown |= !layout;
    if (!layout || layout->type == GPUTASK_TOKEN || (!range->of_written && layout->rank == 0))
        return true;
    if (!range->node) {
        range->node = node;
        range->layout = layout;
    }

    gputask_layout retyped = *layout;
    retyped.type = range->layout->type;
    return layout_equal(&retyped, range->layout) ||
           refuse(reader, node, "the shapes of '%s', %s, and '%s', %s, differ; give 'over'",
                  range->node->text, layout_describe(range->layout).text, node->text,
                  layout_describe(layout).text);
}

static bool read_range(struct reader *reader, const struct node *node, struct job_task *task)
{
    const struct node *over = node_get(node, "over");
    struct range range = {.of_written = true};
    size_t buffer;

    if (over && names_a_buffer(over)) {
        if (!read_array(reader, over, &buffer))
            return false;
        run_over(layout_of(reader, buffer), task);
        return true;
    }
    if (over)
        return read_sizes(reader, over, MAP_MAX_RANK, task->map.over, &task->map.rank);

    if (!accesses_visit(reader, node, infer_range, &range))
        return false;
    range.of_written = false;
    if (!range.node && !range.unknown && !accesses_visit(reader, node, infer_range, &range))
        return false;
    run_over(range.layout, task);
    return true;
}

/* A text that has everything that affects how a map compiles, except its place in the file. */
static char *signature_of(const struct reader *reader, const struct job_task *task,
                          const char *body)
{
    const struct job *job = reader->job;
    char *signature = NULL;
    size_t size;
    FILE *out = must_memstream(&signature, &size);

    for (size_t i = task->first_arg; i < job->args.count; i++) {
        const gputask_arg *arg = &job->args.items[i].arg;

        if (arg->name)
            fprintf(out, "%s %d %d,", arg->name, arg->mode, arg->reduction);
    }
    fprintf(out, "%u:%s", task->map.rank, body);
    fclose(out);
    return signature;
}

/* Equal maps share the first one's #line, or each would be compiled on its own. */
static bool share_body(struct reader *reader, const struct node *body, const char *code,
                       struct job_task *task)
{
    struct job *job = reader->job;
    size_t first;

    if (strlen(code) > WIRE_MAX_BODY)
        return refuse(reader, body, "a map's body is limited to %d bytes", WIRE_MAX_BODY);

    char *signature = signature_of(reader, task, body->text);
    if (names_find(&reader->bodies, signature, &first)) {
        task->map.body = job->tasks.items[first].map.body;
        free(signature);
    } else {
        names_set(&reader->bodies, pool_keep(&job->pool, signature), job->tasks.count);
        task->map.body = pool_text(&job->pool, code, strlen(code));
    }
    return true;
}

bool map_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    const struct node *body = node_get(node, "map");
    struct map map = {0};

    task->kind = JOB_MAP;
    if (!read_keys(reader, node, WORDS("map", "name", "over", "reduce", ACCESS_KEYS)))
        return false;

    char *code = code_read(reader, body);
    if (!code)
        return false;
    count_buffers(reader, node, &map);

    bool ok = accesses_visit(reader, node, add_buffer, &map) &&
              add_reductions(reader, node_get(node, "reduce"), &map) &&
              add_params(reader, body, &map) && read_range(reader, node, task) &&
              share_body(reader, body, code, task);
    names_free(&map.listed);
    names_free(&map.mentioned);
    free(code);
    return ok;
}
