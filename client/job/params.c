#include "client/job/params.h"

#include "client/job/element.h"

static bool convert(struct reader *reader, struct param *param)
{
    return param->number.type == GPUTASK_TOKEN ||
           read_element(reader, &param->value, param->number.type, &param->number.scalar);
}

static gputask_type type_of_default(const struct node *value)
{
    if (value->quoted)
        return GPUTASK_TOKEN;

    gputask_type type = element_type_of(value->text);
    bool is_flag = type == GPUTASK_TOKEN && element_parse(value->text, GPUTASK_BOOL, &(bool){0});
    return is_flag ? GPUTASK_BOOL : type;
}

static bool declare(struct reader *reader, const struct entry *entry)
{
    const struct node *value = &entry->value;
    struct param param = {*value, &entry->key, gputask_arg_of(GPUTASK_ARG_SCALAR)};

    if (!read_name(reader, &entry->key, &param.number.name))
        return false;
    reader->subject = param.number.name;
    if (value->kind != NODE_SCALAR || node_is_null(value))
        return refuse_found(reader, value, "a number, a bool or text as the default");
    param.number.type = (uint8_t)type_of_default(value);
    if (!convert(reader, &param))
        return false;
    names_set(&reader->param_names, param.number.name, reader->params.count);
    VECTOR_PUSH(&reader->params, param);
    reader->subject = NULL;
    return true;
}

static bool find(struct reader *reader, const struct node *node, const char *name, size_t *index)
{
    return names_find(&reader->param_names, name, index) ||
           refuse_unknown(reader, node, "parameter", name,
                          names_nearest(&reader->param_names, name));
}

static bool set(struct reader *reader, const struct node *section, const char *setting)
{
    size_t length = strcspn(setting, "=");
    struct node place = {.line = section->line, .column = section->column, .from_flag = true};
    size_t index;

    if (!setting[length])
        return fail(reader->failure, EX_USAGE, "--set takes NAME=VALUE, not '%s'", setting);
    if (!find(reader, &place, pool_text(&reader->job->pool, setting, length), &index))
        return false;

    struct param *param = &reader->params.items[index];
    param->value.text = setting + length + 1;
    param->value.from_flag = true;
    param->value.quoted = true;
    param->value.lines = NULL;
    reader->subject = param->number.name;
    if (!convert(reader, param))
        return false;
    reader->subject = NULL;
    return true;
}

static bool substitute(struct reader *reader, struct node *node)
{
    size_t index;

    for (size_t i = 0; i < node->count; i++)
        if (!substitute(reader,
                        node->kind == NODE_LIST ? &node->items[i] : &node->entries[i].value))
            return false;
    /* An alias leads here a second time, and a parameter's value may itself start with $. */
    if (node->kind != NODE_SCALAR || node->substituted || node->text[0] != '$')
        return true;
    if (!find(reader, node, node->text + 1, &index))
        return false;

    struct node value = reader->params.items[index].value;
    value.line = node->line;
    value.column = node->column;
    value.substituted = true;
    *node = value;
    return true;
}

bool params_apply(struct reader *reader, struct node *root)
{
    const struct node *section = node_get(root, "params");
    const struct entry *entries;
    size_t count;

    reader->subject_kind = "parameter";
    if (!read_entries(reader, section, &entries, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!declare(reader, &entries[i]))
            return false;
    for (size_t i = 0; i < reader->request->setting_count; i++)
        if (!set(reader, section ? section : root, reader->request->settings[i]))
            return false;
    for (size_t i = 0; i < root->count; i++)
        if (&root->entries[i].value != section && !substitute(reader, &root->entries[i].value))
            return false;
    return true;
}
