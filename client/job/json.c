/* jansson parses the file, but it forgets where each value stood and how each number was spelt.
 * Messages need the first, and 64-bit integers need the second. So this file walks jansson's
 * tree and the text side by side. */
#include "client/job/json.h"

#include <iconv.h>
#include <jansson.h>

#include "client/job/lines.h"

struct walk {
    const char *next; /* In the outline. */
    uint32_t line, column;
    struct pool *pool;
    struct failure *failure;
};

static void step(struct walk *walk, size_t count)
{
    for (; count > 0; count--, walk->next++) {
        walk->line += lines_break(walk->next);
        walk->column = lines_break(walk->next) ? 1 : walk->column + 1;
    }
}

/* Steps to the next key or value, and starts a node there. */
static struct node begin_node(struct walk *walk)
{
    step(walk, strspn(walk->next, " \t\r\n,:]}"));
    return (struct node){.line = walk->line, .column = walk->column};
}

static void take_string(struct walk *walk, const char *text, struct node *node)
{
    size_t length = 1;

    while (walk->next[length] != '"')
        length += walk->next[length] == '\\' ? 2 : 1;
    step(walk, length + 1);
    node->text = pool_text(walk->pool, text, strlen(text));
    node->quoted = true;
}

/* A number, true, false or null, as it is spelt. */
static void take_word(struct walk *walk, struct node *node)
{
    size_t length = strcspn(walk->next, " \t\r\n,]}");

    node->text = pool_text(walk->pool, walk->next, length);
    step(walk, length);
}

static bool convert(struct walk *walk, json_t *value, unsigned depth_left, struct node *node);

static bool take_array(struct walk *walk, json_t *array, unsigned depth_left, struct node *node)
{
    step(walk, 1);
    node->kind = NODE_LIST;
    node->count = (uint32_t)json_array_size(array);
    node->items = pool_keep(walk->pool, must(calloc(node->count + 1, sizeof *node->items)));
    for (size_t i = 0; i < node->count; i++)
        if (!convert(walk, json_array_get(array, i), depth_left, &node->items[i]))
            return false;
    return true;
}

/* jansson keeps an object's keys in the order of the file. */
static bool take_object(struct walk *walk, json_t *object, unsigned depth_left, struct node *node)
{
    step(walk, 1);
    node->kind = NODE_MAPPING;
    node->count = (uint32_t)json_object_size(object);
    node->entries = pool_keep(walk->pool, must(calloc(node->count + 1, sizeof *node->entries)));

    struct entry *entry = node->entries;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at), entry++) {
        entry->key = begin_node(walk);
        take_string(walk, json_object_iter_key(at), &entry->key);
        if (!convert(walk, json_object_iter_value(at), depth_left, &entry->value))
            return false;
    }
    return true;
}

/* `depth_left` counts this node too. */
static bool convert(struct walk *walk, json_t *value, unsigned depth_left, struct node *node)
{
    *node = begin_node(walk);
    if (depth_left == 0)
        return fail(walk->failure, EX_DATAERR, "%u:%u: it is nested too deeply", node->line,
                    node->column);
    if (json_is_array(value))
        return take_array(walk, value, depth_left - 1, node);
    if (json_is_object(value))
        return take_object(walk, value, depth_left - 1, node);
    if (json_is_string(value))
        take_string(walk, json_string_value(value), node);
    else
        take_word(walk, node);
    return true;
}

static json_t *parse(const char *text, size_t size, struct failure *failure)
{
    json_error_t error;
    json_t *document =
        json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);

    if (!document)
        fail(failure, EX_DATAERR, "%d:%d: %s", error.line, error.column, error.text);
    return document;
}

static json_t *parse_utf8(const struct tree_source *source, struct failure *failure)
{
    size_t mark = source->size >= 3 && memcmp(source->bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

    return parse((const char *)source->bytes + mark, source->size - mark, failure);
}

static json_t *parse_utf16(const struct tree_source *source, struct failure *failure)
{
    size_t in_left = source->size, room = 2 * in_left, out_left = room;
    char *in = (char *)source->bytes, *text = must(malloc(room)), *out = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    json_t *document = NULL;

    if ((intptr_t)converter != -1 && iconv(converter, &in, &in_left, &out, &out_left) != SIZE_MAX)
        document = parse(text, room - out_left, failure);
    else
        fail(failure, EX_DATAERR, "1:1: it cannot be read as UTF-16");
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    free(text);
    return document;
}

bool json_read(const struct json_file *file, unsigned most_depth, struct pool *pool,
               struct node *root, struct failure *failure)
{
    struct walk walk = {file->outline, 1, 1, pool, failure};
    json_t *document = file->encoding == YAML_UTF8_ENCODING ? parse_utf8(&file->source, failure)
                                                            : parse_utf16(&file->source, failure);
    bool ok = document && convert(&walk, document, most_depth + 1, root);

    json_decref(document);
    return ok;
}
