#include "client/job/results.h"

#include <stdlib.h>

#include "client/job/output.h"

/* These stand in place of a line number, for the trace and for the job file itself. */
static const size_t for_trace = 0, for_job = SIZE_MAX;

/* Reserves a path. It fails if the file cannot be written, or if the job already uses it. */
static bool claim(struct reader *reader, const char *path, size_t line)
{
    struct failure *failure = reader->failure;
    const char *resolved =
        pool_keep(&reader->job->pool, output_probe(reader->job->store, path, failure));

    if (!resolved)
        return false;
    if (!names_find(&reader->written, resolved, &line)) {
        names_set(&reader->written, resolved, line);
        return true;
    }
    if (line == for_job)
        return fail(failure, EX_DATAERR, "%s is the job file itself", path);
    if (line == for_trace)
        return fail(failure, EX_DATAERR, "--trace writes %s too", path);
    return fail(failure, EX_DATAERR, "line %zu writes %s too", line, path);
}

bool results_begin(struct reader *reader)
{
    struct job *job = reader->job;
    const char *itself =
        job->store && job->store->create ? NULL : pool_keep(&job->pool, realpath(job->path, NULL));

    if (itself)
        names_set(&reader->written, itself, for_job);
    return !job->trace || claim(reader, job->trace, for_trace);
}

bool read_destination(struct reader *reader, const struct node *node, struct job_file *file)
{
    const gputask_layout *layout = layout_of(reader, file->buffer);

    if (!read_path(reader, node, &file->path))
        return false;
    if (layout && !output_suits(file->path, layout, reader->failure))
        return refuse_here(reader, node);
    return claim(reader, file->path, node->line) || refuse_here(reader, node);
}

bool outputs_read(struct reader *reader, const struct node *section)
{
    const struct entry *entries;
    size_t count;

    if (!read_entries(reader, section, &entries, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct job_file file;

        if (!read_array(reader, &entries[i].key, &file.buffer) ||
            !read_destination(reader, &entries[i].value, &file))
            return false;
        VECTOR_PUSH(&reader->job->outputs, file);
    }
    return true;
}

bool prints_read(struct reader *reader, const struct node *section)
{
    const struct node *items;
    size_t count = list_items(section && node_is_null(section) ? NULL : section, &items);
    struct names printed = {0};
    bool ok = true;

    for (size_t i = 0, buffer; ok && i < count; i++) {
        ok = read_array(reader, &items[i], &buffer);
        if (ok && !names_find(&printed, items[i].text, &buffer)) {
            names_set(&printed, items[i].text, buffer);
            VECTOR_PUSH(&reader->job->prints, buffer);
        }
    }
    names_free(&printed);
    return ok;
}
