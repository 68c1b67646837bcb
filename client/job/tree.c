/* Builds the tree from libyaml's events. libyaml's own loader is not used, because it keeps
 * repeated keys, accepts cyclic aliases and takes quadratic time on deep nesting.
 *
 * An alias shares the node that it names, but counts as a copy against the limits on size (the
 * weight) and on depth. So walking the whole tree takes bounded time too. */
#include "client/job/tree.h"

#include <errno.h>

#include "client/job/hints.h"
#include "client/job/json.h"
#include "client/job/lines.h"
#include "client/job/names.h"
#include "common/util.h"

enum {
    MAX_FILE_MIB = 32,
    MAX_DEPTH = 64,
    MAX_ALIASED_MIB = 256,
    NODE_WEIGHT = 32,
    READ_SIZE = 64 << 10,
};

struct anchor {
    struct node node;
    size_t weight; /* 0 until the node is complete. */
    unsigned height;
};

struct builder {
    const char *path;
    struct pool *pool;
    struct failure *failure;
    VECTOR(unsigned char) file;
    char *outline;
    struct failure not_json; /* Why it is read as YAML. */
    yaml_parser_t parser;
    yaml_event_t event;
    bool after_plain; /* The event before was a scalar without quotes. */
    VECTOR(struct anchor) anchors;
    struct names anchor_names;
    size_t weight;    /* Of the tree so far. */
    size_t aliased;   /* The part of that weight that aliases added. */
    unsigned deepest; /* Within the node that is being built. */
};

static bool build(struct builder *builder, unsigned depth, struct node *node);

static struct node node_at(yaml_mark_t mark)
{
    return (struct node){.line = (uint32_t)mark.line + 1, .column = (uint32_t)mark.column + 1};
}

#define REFUSE(builder, node, ...)                                                                 \
    (fail((builder)->failure, EX_DATAERR, __VA_ARGS__),                                            \
     fail_within((builder)->failure, "%s:%u:%u", (builder)->path, (node).line, (node).column))

static bool cannot_read(const struct builder *builder)
{
    return fail(builder->failure, EX_NOINPUT, "cannot read %s: %s", builder->path, strerror(errno));
}

/* Unlike its inputs, a job file is read once, so it may be a pipe. */
static FILE *open_file(const struct builder *builder, const struct job_store *store)
{
    uint64_t size;

    if (store && store->open)
        return store->open(store->context, builder->path, &size, builder->failure);

    FILE *file = fopen(builder->path, "re");
    if (!file)
        cannot_read(builder);
    return file;
}

static bool read_file(struct builder *builder, const struct job_store *store)
{
    FILE *file = open_file(builder, store);
    size_t limit = (size_t)MAX_FILE_MIB << 20;

    if (!file)
        return false;
    while (!feof(file) && !ferror(file) && builder->file.count <= limit) {
        VECTOR_RESERVE(&builder->file, builder->file.count + READ_SIZE);
        builder->file.count += fread(builder->file.items + builder->file.count, 1, READ_SIZE, file);
    }

    bool ok = !ferror(file) || cannot_read(builder);
    if (ok && builder->file.count > limit)
        ok = fail(builder->failure, EX_DATAERR, "%s: a job file is limited to %d MiB in size",
                  builder->path, MAX_FILE_MIB);
    fclose(file);
    return ok;
}

static const char *hint_for(const struct builder *builder)
{
    const char *problem = builder->parser.problem;
    const char *next = builder->outline + builder->parser.problem_mark.index;

    if (*next == '{' && next > builder->outline && next[-1] == '$')
        return "; " HINT_PARAMETER;
    if (*next == *LINES_NOT_ASCII)
        return "; the character here is not ASCII, and may be invisible";
    if (strstr(problem, "unknown escape"))
        return "; within double quotes, a backslash is written \\\\";
    if (strstr(builder->outline, ":" LINES_NOT_ASCII))
        return "; is the space after some colon a no-break space?";
    if (strstr(problem, "mapping values") ||
        (builder->after_plain && strstr(problem, "expected ',' or '}'")))
        return "; code needs quotes if it has ': ' in it, or stands within { }";
    return "";
}

static bool refuse_syntax(struct builder *builder)
{
    const yaml_parser_t *parser = &builder->parser;
    struct node place = node_at(parser->problem_mark);

    if (parser->error == YAML_MEMORY_ERROR)
        out_of_memory();
    if (parser->error == YAML_READER_ERROR) {
        char *before = lines_outline(builder->file.items, parser->problem_offset, parser->encoding);
        place = node_at(lines_end(before));
        free(before);
        return REFUSE(builder, place, "%s; a job file is text in UTF-8", parser->problem);
    }
    bool is_bad_escape = strstr(parser->problem, "invalid Unicode character escape");
    /* If the file was meant as JSON, report why it is not valid JSON. */
    if (is_bad_escape && builder->outline[strspn(builder->outline, "{ \t\r\n")] == '"')
        return fail(builder->failure, EX_DATAERR, "%s:%s", builder->path, builder->not_json.text);
    if (is_bad_escape)
        return REFUSE(builder, place,
                      "an escape is half of a surrogate pair, or no character at all; write the "
                      "character itself, or as \\UXXXXXXXX");

    char character = builder->outline[parser->problem_mark.index];
    if (starts_foreign_comment(builder->outline + parser->problem_mark.index))
        return REFUSE(builder, place, HINT_COMMENT);
    if (character == '\t')
        return REFUSE(builder, place, "YAML is indented with spaces, and this is a tab");
    if (strstr(parser->problem, "cannot start any token"))
        return REFUSE(builder, place, "nothing in YAML starts with %c, unless it is quoted",
                      character);

    const char *hint = hint_for(builder);
    if (parser->context)
        return REFUSE(builder, place, "%s %s from line %zu%s", parser->problem, parser->context,
                      parser->context_mark.line + 1, hint);
    return REFUSE(builder, place, "%s%s", parser->problem, hint);
}

static bool advance(struct builder *builder)
{
    const yaml_event_t *event = &builder->event;

    builder->after_plain =
        event->type == YAML_SCALAR_EVENT && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    yaml_event_delete(&builder->event);
    return yaml_parser_parse(&builder->parser, &builder->event) || refuse_syntax(builder);
}

static bool reach(struct builder *builder, unsigned depth, const struct node *node)
{
    builder->deepest = MAX(builder->deepest, depth);
    return depth <= MAX_DEPTH ||
           REFUSE(builder, *node, "nesting is limited to a depth of %d", MAX_DEPTH);
}

static bool build_alias(struct builder *builder, unsigned depth, struct node *node)
{
    const char *name = (const char *)builder->event.data.alias.anchor;
    size_t index;

    if (!names_find(&builder->anchor_names, name, &index))
        return REFUSE(builder, *node, "the alias *%.100s has no anchor before it", name);

    const struct anchor *anchor = &builder->anchors.items[index];
    if (anchor->weight == 0)
        return REFUSE(builder, *node, "the alias *%.100s stands inside its own anchor", name);
    builder->weight += anchor->weight;
    builder->aliased += anchor->weight;
    if (builder->aliased > (size_t)MAX_ALIASED_MIB << 20)
        return REFUSE(builder, *node, "what aliases expand to is limited to %d MiB",
                      MAX_ALIASED_MIB);
    if (!reach(builder, depth + anchor->height, node))
        return false;
    *node = anchor->node;
    return true;
}

static bool build_scalar(struct builder *builder, struct node *node)
{
    const yaml_event_t *event = &builder->event;
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    size_t length = event->data.scalar.length;

    if (strlen(text) != length)
        return REFUSE(builder, *node, "text may not hold a NUL character");
    if (tag && strcmp(tag, YAML_STR_TAG) != 0)
        return REFUSE(builder, *node, "the tag '%.100s' is not supported", tag);
    node->text = pool_text(builder->pool, text, length);
    node->quoted = tag || event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    if (!node->quoted && starts_curly_quote(text))
        return REFUSE(builder, *node, "this is a curly quote; type a straight one");
    if (event->end_mark.line > event->start_mark.line)
        node->lines = pool_keep(builder->pool, lines_of_scalar(builder->outline, event));
    builder->weight += length;
    return true;
}

/* Refuses a C comment, which YAML would take for text. Code and paths may start like one, but
 * they only appear as the values of keys. */
static bool build_unless_comment(struct builder *builder, unsigned depth, struct node *node)
{
    return build(builder, depth, node) &&
           (node->kind != NODE_SCALAR || node->quoted || !starts_foreign_comment(node->text) ||
            REFUSE(builder, *node, HINT_COMMENT));
}

static bool build_list(struct builder *builder, unsigned depth, struct node *node)
{
    VECTOR(struct node) items = {0};
    bool ok = advance(builder);

    while (ok && builder->event.type != YAML_SEQUENCE_END_EVENT)
        ok = build_unless_comment(builder, depth + 1, VECTOR_EXTEND(&items, 1)) && advance(builder);
    node->kind = NODE_LIST;
    node->items = pool_keep(builder->pool, items.items);
    node->count = (uint32_t)items.count;
    return ok;
}

struct mapping {
    VECTOR(struct entry) entries;
    struct names keys; /* With their lines. */
};

/* Fails if the key is there already, on `*line`. */
static bool add_entry(struct mapping *mapping, const struct entry *entry, size_t *line)
{
    if (names_find(&mapping->keys, entry->key.text, line))
        return false;
    names_set(&mapping->keys, entry->key.text, entry->key.line);
    VECTOR_PUSH(&mapping->entries, *entry);
    return true;
}

/* `<<: *other` or `<<: [*one, *other]` supplies the keys that the mapping lacks. */
static bool merge(struct builder *builder, struct mapping *mapping, const struct node *from)
{
    const struct node *sources = from->kind == NODE_LIST ? from->items : from;
    size_t line;

    for (size_t i = 0; i < (from->kind == NODE_LIST ? from->count : 1); i++) {
        if (sources[i].kind != NODE_MAPPING)
            return REFUSE(builder, sources[i], "'<<' merges only mappings");
        for (size_t j = 0; j < sources[i].count; j++)
            add_entry(mapping, &sources[i].entries[j], &line);
    }
    return true;
}

static bool build_entries(struct builder *builder, unsigned depth, struct mapping *mapping)
{
    struct entry merged = {0};

    while (advance(builder)) {
        struct entry entry;
        size_t line;

        if (builder->event.type == YAML_MAPPING_END_EVENT)
            return !merged.key.text || merge(builder, mapping, &merged.value);
        if (!build_unless_comment(builder, depth + 1, &entry.key))
            return false;
        if (entry.key.kind != NODE_SCALAR)
            return REFUSE(builder, entry.key, "a key must be text");
        if (!advance(builder) || !build(builder, depth + 1, &entry.value))
            return false;

        if (!entry.key.quoted && strcmp(entry.key.text, "<<") == 0) {
            if (merged.key.text)
                return REFUSE(builder, entry.key, "the key '<<' is repeated; give it a list");
            merged = entry;
        } else if (!add_entry(mapping, &entry, &line)) {
            return REFUSE(builder, entry.key, "the key '%.100s' is repeated from line %zu",
                          entry.key.text, line);
        }
    }
    return false;
}

static bool build_mapping(struct builder *builder, unsigned depth, struct node *node)
{
    struct mapping mapping = {0};
    bool ok = build_entries(builder, depth, &mapping);

    node->kind = NODE_MAPPING;
    node->entries = pool_keep(builder->pool, mapping.entries.items);
    node->count = (uint32_t)mapping.entries.count;
    names_free(&mapping.keys);
    return ok;
}

static const char *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.anchor;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (const char *)event->data.sequence_start.anchor;
    return (const char *)event->data.mapping_start.anchor;
}

/* From the current event, which starts a node, to the one that ends it. */
static bool build(struct builder *builder, unsigned depth, struct node *node)
{
    yaml_event_type_t type = builder->event.type;

    *node = node_at(builder->event.start_mark);
    if (type == YAML_ALIAS_EVENT)
        return build_alias(builder, depth, node);

    const char *name = anchor_of(&builder->event);
    size_t anchor = builder->anchors.count;
    if (name) {
        names_set(&builder->anchor_names, pool_text(builder->pool, name, strlen(name)), anchor);
        VECTOR_PUSH(&builder->anchors, (struct anchor){0});
    }

    size_t weight_before = builder->weight;
    unsigned deepest_before = builder->deepest;
    builder->weight += NODE_WEIGHT;
    builder->deepest = 0;
    bool ok = reach(builder, depth, node) &&
              (type == YAML_SCALAR_EVENT           ? build_scalar(builder, node)
               : type == YAML_SEQUENCE_START_EVENT ? build_list(builder, depth, node)
                                                   : build_mapping(builder, depth, node));
    if (name)
        builder->anchors.items[anchor] =
            (struct anchor){*node, builder->weight - weight_before, builder->deepest - depth};
    builder->deepest = MAX(builder->deepest, deepest_before);
    return ok;
}

/* A stray `---` makes an empty document, which is no reason to refuse a file. */
static bool build_documents(struct builder *builder, struct node *root)
{
    *root = (struct node){.line = 1, .column = 1, .text = ""};
    while (advance(builder)) {
        struct node document;

        if (builder->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (!advance(builder) || !build_unless_comment(builder, 0, &document) || !advance(builder))
            return false;
        if (node_is_null(root))
            *root = document;
        else if (!node_is_null(&document))
            return REFUSE(builder, document, "a job file is one document, and this is a second");
    }
    return false;
}

static bool build_file(struct builder *builder, struct node *root)
{
    const unsigned char *bytes = builder->file.items;
    size_t size = builder->file.count;
    yaml_encoding_t encoding = lines_encoding(bytes, size);

    builder->outline = lines_outline(bytes, size, encoding);
    if (json_read(&(struct json_file){{bytes, size}, encoding, builder->outline}, MAX_DEPTH,
                  builder->pool, root, &builder->not_json))
        return true;
    yaml_parser_set_input_string(&builder->parser, bytes, size);
    return advance(builder) && build_documents(builder, root);
}

bool tree_read(const struct job_store *store, const char *path, struct pool *pool,
               struct tree_source *source, struct node *root, struct failure *failure)
{
    struct builder builder = {.path = path, .pool = pool, .failure = failure};

    if (!yaml_parser_initialize(&builder.parser))
        out_of_memory();

    bool ok = read_file(&builder, store) && build_file(&builder, root);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    names_free(&builder.anchor_names);
    free(builder.anchors.items);
    free(builder.outline);
    *source = (struct tree_source){pool_keep(pool, builder.file.items), builder.file.count};
    return ok;
}

const struct node *node_get(const struct node *mapping, const char *key)
{
    for (size_t i = 0; i < mapping->count; i++)
        if (strcmp(mapping->entries[i].key.text, key) == 0)
            return &mapping->entries[i].value;
    return NULL;
}

bool node_is_null(const struct node *node)
{
    return node->kind == NODE_SCALAR && !node->quoted &&
           (!*node->text || strcmp(node->text, "~") == 0 || strcasecmp(node->text, "null") == 0);
}
