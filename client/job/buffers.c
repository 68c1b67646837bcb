#include "client/job/buffers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/job/input.h"
#include "client/job/npy.h"
#include "common/types.h"

static bool make_layout(struct reader *reader, const struct node *node, gputask_layout *layout,
                        gputask_type type, uint32_t rank, const uint64_t *shape)
{
    struct error error;

    return layout_init(layout, type, rank, shape, &error) || refuse(reader, node, "%s", error.text);
}

struct values {
    gputask_layout layout;
    VECTOR(unsigned char) bytes;
};

static bool flatten(struct reader *reader, const struct node *node, uint32_t axis,
                    struct values *values)
{
    const gputask_layout *layout = &values->layout;

    if (axis == layout->rank)
        return read_element(reader, node, layout->type,
                            VECTOR_EXTEND(&values->bytes, type_size(layout->type)));

    const struct node *items;
    size_t count = list_items(node, &items);
    if (count != layout->shape[axis])
        return refuse(reader, node, "this row has %zu values, and the first has %" PRIu64, count,
                      layout->shape[axis]);
    for (size_t i = 0; i < count; i++)
        if (!flatten(reader, &items[i], axis + 1, values))
            return false;
    return true;
}

/* The first item at each depth gives the shape. */
static bool read_values(struct reader *reader, const struct node *node, gputask_type type,
                        struct job_buffer *buffer)
{
    struct values values = {0};
    uint64_t shape[GPUTASK_MAX_RANK];
    uint32_t rank = 0;

    for (const struct node *row = node; row && row->kind == NODE_LIST; rank++) {
        if (rank < GPUTASK_MAX_RANK)
            shape[rank] = row->count;
        row = row->count ? row->items : NULL;
    }

    bool ok = make_layout(reader, node, &values.layout, type, rank, shape) &&
              flatten(reader, node, 0, &values);
    buffer->layout = values.layout;
    buffer->values = pool_keep(&reader->job->pool, values.bytes.items);
    return ok;
}

static bool check_rows(struct reader *reader, const struct node *node)
{
    if (!node || node->kind != NODE_LIST)
        return true;
    for (size_t i = 0; i < node->count; i++)
        if (!check_rows(reader, &node->items[i]))
            return false;
    return check_commas(reader, node);
}

static bool read_from(struct reader *reader, const struct node *from, struct job_buffer *buffer)
{
    const struct job_store *store = reader->job->store;
    bool is_to_come;

    if (!read_path(reader, from, &buffer->from))
        return false;
    if (!input_foresee(store, buffer->from, &is_to_come, &buffer->layout, reader->failure) ||
        (!is_to_come && !npy_read(store, buffer->from, &buffer->layout, NULL, reader->failure)))
        return refuse_here(reader, from);
    buffer->layout_known = buffer->layout.type != GPUTASK_TOKEN;
    return true;
}

/* Reads `type` and `shape`. With a file they must match it. With a flat list of values, `shape`
 * divides that into rows. */
static bool read_layout(struct reader *reader, const struct node *node, struct job_buffer *buffer)
{
    const struct node *from = node_get(node, "from");
    const struct node *values = node_get(node, "values");
    const struct node *shape = node_get(node, "shape");
    const struct node *type = node_get(node, "type");

    if (from && !read_from(reader, from, buffer))
        return false;
    if (!buffer->layout_known)
        return true;
    if (!from && !read_required(reader, node, "type", &type))
        return false;

    gputask_type element = buffer->layout.type;
    if (!read_type(reader, type, &element) ||
        (values && !read_values(reader, values, element, buffer)))
        return false;

    /* A shape confirms the number of values, so they may then be grouped in any way. */
    if (!shape && !check_rows(reader, values))
        return false;

    gputask_layout given = buffer->layout;
    gputask_layout said = given;
    if ((shape && !read_sizes(reader, shape, GPUTASK_MAX_RANK, said.shape, &said.rank)) ||
        !make_layout(reader, shape ? shape : node, &buffer->layout, element, said.rank, said.shape))
        return false;
    if ((!from && !values) || layout_equal(&given, &buffer->layout) ||
        (values && given.rank <= 1 && given.elements == buffer->layout.elements))
        return true;
    return refuse(reader, from ? from : values, "%s %s, not %s",
                  from ? "the file holds" : "the values are", layout_describe(&given).text,
                  layout_describe(&buffer->layout).text);
}

static bool check_exclusive(struct reader *reader, const struct node *node, const char *key,
                            const char *const *others)
{
    for (; node_get(node, key) && *others; others++)
        if (node_get(node, *others))
            return refuse(reader, node_get(node, *others), "'%s' cannot be given with '%s'",
                          *others, key);
    return true;
}

static bool ask_daemon(struct reader *reader, const struct node *node, struct job_buffer *buffer)
{
    const struct job_request *request = reader->request;

    buffer->must_exist = true;
    buffer->layout_known = request->find_named != NULL;
    return !request->find_named ||
           request->find_named(request->context, buffer->shared, &buffer->layout,
                               reader->failure) ||
           refuse_here(reader, node);
}

/* Sets `*model` to the buffer that this one is like, if any. */
static bool read_one(struct reader *reader, const struct node *node, struct job_buffer *buffer,
                     size_t *model)
{
    uint32_t token = 0;

    if (!read_keys(reader, node,
                   WORDS("type", "shape", "from", "values", "like", "shared", "token")) ||
        !check_not_flag(reader, node_get(node, "shared"), "the name to share it under") ||
        !read_name(reader, node_get(node, "shared"), &buffer->shared) ||
        !read_flag(reader, node_get(node, "token"), 1, &token) ||
        !check_exclusive(reader, node, "from", WORDS("values")) ||
        !check_exclusive(reader, node, "like", WORDS("type", "shape", "from", "values")))
        return false;
    if (buffer->shared && node->count == 1)
        return ask_daemon(reader, node, buffer);
    buffer->layout_known = true;
    if (token)
        return check_exclusive(reader, node, "token",
                               WORDS("type", "shape", "from", "values", "like"));
    if (node_get(node, "like"))
        return read_buffer(reader, node_get(node, "like"), model);
    return read_layout(reader, node, buffer);
}

#define NO_MODEL SIZE_MAX

/* A buffer may be `like` a later one, because tools that write YAML sort its keys. Each chain of
 * them is resolved when it is first walked, which keeps the time linear. */
static bool resolve_likes(struct reader *reader, const struct entry *entries, size_t *models)
{
    struct job_buffer *buffers = reader->job->buffers.items;
    size_t count = reader->job->buffers.count;

    for (size_t first = 0; first < count; first++) {
        size_t last = first;

        reader->subject = entries[first].key.text;
        for (size_t steps = 0; models[last] != NO_MODEL; steps++) {
            if (steps == count)
                return refuse(reader, node_get(&entries[first].value, "like"),
                              "'like' leads in a circle, and never to a type and a shape");
            last = models[last];
        }
        for (size_t i = first, next; i != last; i = next) {
            buffers[i].layout = buffers[last].layout;
            buffers[i].layout_known = buffers[last].layout_known;
            next = models[i];
            models[i] = NO_MODEL;
        }
    }
    return true;
}

bool buffers_read(struct reader *reader, const struct node *section)
{
    struct job *job = reader->job;
    const struct entry *entries;
    size_t count;

    if (!read_entries(reader, section, &entries, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *name;

        if (!read_name(reader, &entries[i].key, &name))
            return false;
        names_set(&reader->buffer_names, name, i);
        VECTOR_PUSH(&job->buffers, (struct job_buffer){.name = &entries[i].key});
    }

    size_t *models = pool_keep(&job->pool, must(calloc(count + 1, sizeof *models)));
    reader->subject_kind = "buffer";
    for (size_t i = 0; i < count; i++) {
        reader->subject = entries[i].key.text;
        models[i] = NO_MODEL;
        if (!read_one(reader, &entries[i].value, &job->buffers.items[i], &models[i]))
            return false;
    }
    if (!resolve_likes(reader, entries, models))
        return false;
    reader->subject = NULL;
    return true;
}
