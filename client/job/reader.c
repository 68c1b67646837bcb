#include "client/job/reader.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/job/element.h"
#include "client/job/hints.h"
#include "client/job/text.h"
#include "common/types.h"
#include "proto/wire.h"

bool refuse_here(struct reader *reader, const struct node *node)
{
    if (reader->subject)
        fail_within(reader->failure, "%s '%.255s'", reader->subject_kind, reader->subject);
    return fail_within(reader->failure, "%s:%u:%u", reader->job->path, node->line, node->column);
}

bool refuse(struct reader *reader, const struct node *node, const char *format, ...)
{
    char cause[sizeof reader->failure->text];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail(reader->failure, EX_DATAERR, "%s%s", cause, node->from_flag ? " (given with --set)" : "");
    return refuse_here(reader, node);
}

bool refuse_unknown(struct reader *reader, const struct node *node, const char *what,
                    const char *name, const char *nearest)
{
    struct hint hint = hint_for_scalar(&(struct node){.text = name, .quoted = node->quoted});

    if (!nearest)
        return refuse(reader, node, "unknown %s '%.100s'; the job has none", what, name);
    return refuse(reader, node, "unknown %s '%.100s'%s; did you mean '%s'?", what, name, hint.text,
                  nearest);
}

bool refuse_found(struct reader *reader, const struct node *node, const char *expected)
{
    if (node->kind != NODE_SCALAR)
        return refuse(reader, node, "expected %s, found a %s", expected,
                      node->kind == NODE_LIST ? "list" : "mapping");
    if (!*node->text)
        return refuse(reader, node, "expected %s, found nothing", expected);
    return refuse(reader, node, "expected %s, found '%.100s'%s", expected, node->text,
                  hint_for_scalar(node).text);
}

bool read_entries(struct reader *reader, const struct node *node, const struct entry **entries,
                  size_t *count)
{
    *count = 0;
    if (!node || node_is_null(node))
        return true;
    if (node->kind != NODE_MAPPING)
        return refuse_found(reader, node, "a mapping");
    *entries = node->entries;
    *count = node->count;
    return true;
}

bool read_keys(struct reader *reader, const struct node *node, const char *const *keys)
{
    size_t index;

    if (node->kind != NODE_MAPPING)
        return refuse_found(reader, node, "a mapping");
    for (size_t i = 0; i < node->count; i++) {
        const struct entry *entry = &node->entries[i];

        if (isdigit((unsigned char)*entry->key.text) && node_is_null(&entry->value))
            return refuse(reader, &entry->key,
                          "a comma ends a value within { }; write numbers as 1000.5, and lists as "
                          "[2, 3]");
        if (!read_choice(reader, &entry->key, "key", keys, &index))
            return false;
    }
    return true;
}

bool read_required(struct reader *reader, const struct node *mapping, const char *key,
                   const struct node **value)
{
    *value = node_get(mapping, key);
    if (!*value)
        refuse(reader, mapping, "the key '%s' is missing", key);
    return *value != NULL;
}

size_t list_items(const struct node *node, const struct node **items)
{
    bool list = node && node->kind == NODE_LIST;

    *items = list ? node->items : node;
    return list ? node->count : node != NULL;
}

bool read_text(struct reader *reader, const struct node *node, const char **text)
{
    if (!node)
        return true;
    if (node->kind != NODE_SCALAR || !*node->text || node_is_null(node))
        return refuse_found(reader, node, "text");
    *text = node->text;
    return true;
}

bool read_name(struct reader *reader, const struct node *node, const char **name)
{
    if (!read_text(reader, node, name))
        return false;
    return !node || strnlen(*name, WIRE_MAX_NAME + 1) <= WIRE_MAX_NAME ||
           refuse(reader, node, "a name is limited to %d bytes", WIRE_MAX_NAME);
}

bool check_not_flag(struct reader *reader, const struct node *node, const char *expected)
{
    const char *const *words = WORDS("true", "false", "yes", "no", "on", "off", "1", "0");

    if (!node || node->kind != NODE_SCALAR || node->quoted ||
        (node->substituted && element_type_of(node->text) == GPUTASK_I64))
        return true;
    for (; *words; words++)
        if (strcasecmp(node->text, *words) == 0)
            return refuse(reader, node, "expected %s, found '%s'; put it in quotes if it is one",
                          expected, node->text);
    return true;
}

bool read_choice(struct reader *reader, const struct node *node, const char *what,
                 const char *const *words, size_t *index)
{
    if (!node)
        return true;
    return read_text(reader, node, &(const char *){NULL}) &&
           (words_find(words, node->text, index) ||
            refuse_unknown(reader, node, what, node->text, words_nearest(words, node->text)));
}

const char *job_file_name(const struct reader *reader)
{
    const char *slash = strrchr(reader->job->path, '/');

    return slash ? slash + 1 : reader->job->path;
}

const char *beside_job(struct reader *reader, const char *path)
{
    int folder_length = *path == '/' ? 0 : (int)(job_file_name(reader) - reader->job->path);

    return pool_keep(&reader->job->pool,
                     text_format("%.*s%s", folder_length, reader->job->path, path));
}

/* Finds a $name inside a text, as in "y-$n.npy". It is not substituted, so every run of a sweep
 * would write the same file. */
static bool mentions_parameter(const struct reader *reader, const char *text)
{
    while ((text = strchr(text, '$'))) {
        text += 1 + (text[1] == '{');
        size_t length = 0, index;
        char name[WIRE_MAX_NAME + 1];

        while (length < WIRE_MAX_NAME &&
               (isalnum((unsigned char)text[length]) || text[length] == '_'))
            length++;
        *(char *)mempcpy(name, text, length) = '\0';
        if (names_find(&reader->param_names, name, &index))
            return true;
    }
    return false;
}

bool read_path(struct reader *reader, const struct node *node, const char **path)
{
    if (!check_not_flag(reader, node, "a file's name") || !read_text(reader, node, path))
        return false;
    if (!node || node->from_flag)
        return true;
    if (mentions_parameter(reader, *path))
        return refuse(reader, node,
                      "a parameter is not replaced within '%.100s'; make the whole path one",
                      *path);
    if (strncmp(*path, "~/", 2) == 0)
        return refuse(reader, node, "only a shell expands ~; write the folder in full");
    *path = beside_job(reader, *path);
    return true;
}

bool read_element(struct reader *reader, const struct node *node, gputask_type type, void *element)
{
    if (!node)
        return true;
    if (node->kind != NODE_SCALAR || !*node->text)
        return refuse_found(reader, node, "a number");
    return element_parse(node->text, type, element) ||
           refuse(reader, node, "'%.100s' does not fit the type %s%s", node->text, type_name(type),
                  hint_for_scalar(node).text);
}

bool read_flag(struct reader *reader, const struct node *node, uint32_t flag, uint32_t *flags)
{
    bool value = false;

    if (node && (node->kind != NODE_SCALAR || !element_parse(node->text, GPUTASK_BOOL, &value)))
        return refuse_found(reader, node, "true or false");
    *flags |= value ? flag : 0;
    return true;
}

bool read_size(struct reader *reader, const struct node *node, uint64_t *size)
{
    return !node || (node->kind == NODE_SCALAR && element_parse(node->text, GPUTASK_U64, size)) ||
           refuse_found(reader, node, "a whole number from 0 to 2^64 - 1");
}

/* Whether only a comma stands between two scalars. */
static bool adjoins(const struct node *before, const struct node *after)
{
    return before->kind == NODE_SCALAR && after->kind == NODE_SCALAR && !before->substituted &&
           !after->substituted && before->line == after->line &&
           after->column == before->column + strlen(before->text) + 1;
}

bool check_commas(struct reader *reader, const struct node *list)
{
    const struct node *items, *tight = NULL;
    size_t count = list_items(list, &items);
    bool has_loose = false;

    for (size_t i = 1; i < count; i++) {
        const struct node *item = &items[i];

        if (item->kind != NODE_SCALAR || item->substituted || item[-1].substituted)
            continue;
        if (!adjoins(item - 1, item))
            has_loose |= item->line == item[-1].line && !item->quoted && !item[-1].quoted;
        else if (!tight && isdigit((unsigned char)*item->text))
            tight = item;
        if (item->text[0] == '0' && strspn(item->text, "0123456789") == 3)
            return refuse(reader, item,
                          "a comma starts the next number, so write thousands without one, and "
                          "no zeros in front");
        if (tight && has_loose)
            return refuse(reader, tight,
                          "a comma starts the next number, so write thousands without one and "
                          "decimals with a point; if two are meant, put a space between them");
    }
    return true;
}

bool read_sizes(struct reader *reader, const struct node *node, size_t most, uint64_t *sizes,
                uint32_t *count)
{
    const struct node *items;

    *count = (uint32_t)list_items(node, &items);
    if (*count > most)
        return refuse(reader, node, "%u dimensions are past the limit of %zu", *count, most);
    for (size_t i = 0; i < *count; i++)
        if (!read_size(reader, &items[i], &sizes[i]))
            return false;
    return check_commas(reader, node);
}

enum { SPELLINGS = 3 };

/* Spelling 0 is our name for the type, and the others are NumPy's. Those may be NULL. */
static const char *spelling_of(gputask_type type, size_t spelling)
{
    return spelling == 0 ? type_name(type) : type_table[type].numpy_names[spelling - 1];
}

bool type_find(const char *name, gputask_type *type)
{
    for (size_t i = 0; i < SPELLINGS; i++) {
        for (gputask_type each = TYPE_FIRST; each < TYPE_COUNT; each++) {
            if (spelling_of(each, i) && strcasecmp(name, spelling_of(each, i)) == 0) {
                *type = each;
                return true;
            }
        }
    }
    return false;
}

static const char *nearest_type_name(const char *name)
{
    const char *names[SPELLINGS * TYPE_COUNT] = {0};
    size_t count = 0;

    for (size_t i = 0; i < SPELLINGS; i++)
        for (gputask_type type = TYPE_FIRST; type < TYPE_COUNT; type++)
            if (spelling_of(type, i))
                names[count++] = spelling_of(type, i);
    return words_nearest(names, name);
}

bool read_type(struct reader *reader, const struct node *node, gputask_type *type)
{
    const char *name = NULL;

    if (!read_text(reader, node, &name))
        return false;
    if (!name || type_find(name, type))
        return true;
    if (strcasecmp(name, "float") == 0 || strcasecmp(name, "int") == 0) {
        const char *kind = strcasecmp(name, "int") == 0 ? "i" : "f";
        return refuse(reader, node, "the type '%s' is %s32 in C and %s64 in NumPy; write which",
                      name, kind, kind);
    }
    return refuse_unknown(reader, node, "type", name, nearest_type_name(name));
}

bool names_a_buffer(const struct node *node)
{
    return node->kind == NODE_SCALAR && element_type_of(node->text) == GPUTASK_TOKEN;
}

bool read_buffer(struct reader *reader, const struct node *node, size_t *buffer)
{
    if (node->kind != NODE_SCALAR || !*node->text)
        return refuse_found(reader, node, "the name of a buffer");
    return names_find(&reader->buffer_names, node->text, buffer) ||
           refuse_unknown(reader, node, "buffer", node->text,
                          names_nearest(&reader->buffer_names, node->text));
}

bool read_array(struct reader *reader, const struct node *node, size_t *buffer)
{
    if (!read_buffer(reader, node, buffer))
        return false;

    const gputask_layout *layout = layout_of(reader, *buffer);
    return !layout || layout->type != GPUTASK_TOKEN ||
           refuse(reader, node, "'%s' is a token, which has no data", node->text);
}

const gputask_layout *layout_of(const struct reader *reader, size_t buffer)
{
    const struct job_buffer *entry = &reader->job->buffers.items[buffer];

    return entry->layout_known ? &entry->layout : NULL;
}
