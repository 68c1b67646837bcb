#include "client/job/modules.h"

#include <stdlib.h>

#include "client/job/code.h"
#include "client/job/input.h"
#include "client/job/text.h"
#include "proto/wire.h"

static bool read_file(struct reader *reader, const struct node *node, struct job_module *module)
{
    uint64_t size;
    size_t format;

    if (!read_path(reader, node, &module->path))
        return false;

    const char *ending = strrchr(module->path, '.');
    if (!ending || !words_find(WORDS(".cu", ".ptx", ".cubin", ".fatbin"), ending, &format))
        return refuse(reader, node, "%s is not a .cu, .ptx, .cubin or .fatbin file", module->path);

    bool is_to_come;
    if (!input_foresee(reader->job->store, module->path, &is_to_come, NULL, reader->failure))
        return refuse_here(reader, node);
    if (is_to_come)
        return true;

    FILE *file = input_open(reader->job->store, module->path, &size, reader->failure);
    if (!file)
        return refuse_here(reader, node);
    fclose(file);
    return size <= WIRE_MAX_MODULE ||
           refuse(reader, node, "a module is limited to %d MiB", WIRE_MAX_MODULE >> 20);
}

static bool read_source(struct reader *reader, const struct node *node, struct job_module *module)
{
    /* No such file is read, but the files that the source includes are looked for beside it. */
    char *name = text_format("%s.cu", module->name->text);

    module->path = beside_job(reader, name);
    free(name);
    module->source = pool_keep(&reader->job->pool, code_read(reader, node));
    return module->source != NULL;
}

static bool read_options(struct reader *reader, const struct node *node, struct job_module *module)
{
    const struct node *items;
    size_t count = list_items(node, &items);
    const char **options = pool_keep(&reader->job->pool, must(calloc(count + 1, sizeof *options)));

    module->options = options;
    for (size_t i = 0; i < count; i++)
        if (!read_text(reader, &items[i], &options[i]))
            return false;
    return true;
}

static bool read_module(struct reader *reader, const struct node *node, struct job_module *module)
{
    if (strpbrk(module->name->text, "./"))
        return refuse(reader, module->name, "the name of a module has no '.' or '/' in it");
    if (node->kind == NODE_SCALAR)
        return read_file(reader, node, module);
    if (!read_keys(reader, node, WORDS("file", "source", "options")))
        return false;

    const struct node *file = node_get(node, "file");
    const struct node *source = node_get(node, "source");
    if (!file == !source)
        return refuse(reader, node, "a module has either 'file' or 'source'");
    return (file ? read_file(reader, file, module) : read_source(reader, source, module)) &&
           read_options(reader, node_get(node, "options"), module);
}

bool modules_read(struct reader *reader, const struct node *section)
{
    const struct entry *entries;
    size_t count;

    if (!read_entries(reader, section, &entries, &count))
        return false;
    reader->subject_kind = "module";
    for (size_t i = 0; i < count; i++) {
        struct job_module module = {.name = &entries[i].key};
        const char *name;

        if (!read_name(reader, module.name, &name))
            return false;
        reader->subject = name;
        if (!read_module(reader, &entries[i].value, &module))
            return false;
        reader->subject = NULL;
        names_set(&reader->module_names, name, i);
        VECTOR_PUSH(&reader->job->modules, module);
    }
    return true;
}

bool read_kernel(struct reader *reader, const struct node *node, size_t *kernel)
{
    struct job *job = reader->job;
    const char *text;
    size_t module;

    if (!read_text(reader, node, &text))
        return false;
    if (names_find(&reader->kernel_names, text, kernel))
        return true;

    const char *dot = strchr(text, '.');
    if (!dot || !dot[1])
        return refuse_found(reader, node, "MODULE.KERNEL");

    const char *name = pool_text(&job->pool, text, (size_t)(dot - text));
    if (!names_find(&reader->module_names, name, &module))
        return refuse_unknown(reader, node, "module", name,
                              names_nearest(&reader->module_names, name));
    *kernel = job->kernels.count;
    names_set(&reader->kernel_names, text, *kernel);
    VECTOR_PUSH(&job->kernels, (struct job_kernel){module, dot + 1});
    return true;
}
