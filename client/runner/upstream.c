#include "client/runner/upstream.h"

#include <stdlib.h>

#include "client/job/output.h"

bool upstream_load(struct upstream *upstream, struct failure *failure)
{
    if (upstream->is_known)
        return true;
    upstream->is_known = true;
    return ancestors_find(&upstream->ancestors, upstream->link, upstream->spec, failure);
}

/* Of the job at that index in `ancestors.files`, or NULL. */
static const struct writes *writes_of(struct upstream *upstream, size_t index,
                                      struct failure *failure)
{
    const job_ids *files = &upstream->ancestors.files;
    size_t age = files->count - 1 - index;

    while (upstream->writes.count <= age) {
        uint64_t id = files->items[files->count - 1 - upstream->writes.count];
        struct writes writes;

        if (!writes_find(&writes, upstream->link, id, failure)) {
            writes_free(&writes);
            return NULL;
        }
        VECTOR_PUSH(&upstream->writes, writes);
    }
    return &upstream->writes.items[age];
}

bool upstream_find_output(struct upstream *upstream, const char *path,
                          struct upstream_output *output, struct failure *failure)
{
    char *resolved = output_resolve(path);
    bool ok = upstream_load(upstream, failure);

    *output = (struct upstream_output){0};
    for (size_t i = upstream->ancestors.files.count; ok && resolved && !output->job && i-- > 0;) {
        const struct writes *writes = writes_of(upstream, i, failure);
        const struct written_file *file =
            writes ? writes_match(writes, resolved, &output->name) : NULL;

        ok = writes != NULL;
        if (file) {
            output->job = upstream->ancestors.files.items[i];
            output->layout = file->layout;
        }
    }
    free(resolved);
    return ok;
}

bool upstream_list_writers(struct upstream *upstream, job_ids *ids, struct failure *failure)
{
    if (!upstream_load(upstream, failure))
        return false;
    for (size_t i = 0; i < upstream->ancestors.files.count; i++) {
        const struct writes *writes = writes_of(upstream, i, failure);

        if (!writes)
            return false;
        if (writes->unknown || writes->files.count > 0)
            VECTOR_PUSH(ids, upstream->ancestors.files.items[i]);
    }
    return true;
}

void upstream_free(struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->writes.count; i++)
        writes_free(&upstream->writes.items[i]);
    free(upstream->writes.items);
    free(upstream->ancestors.files.items);
}

bool upstream_write_files(struct link *link, uint64_t id, struct written_paths *newer,
                          struct failure *failure)
{
    const Queue__Job *job = link_watch(link, id, QUEUE__STATE__STATE_NONE, 0, failure);
    bool were_written = job && (job->result_fetched_ms || job->files_are_written);
    Queue__Open note = QUEUE__OPEN__INIT;
    struct archive result = {0};

    note.id = id;
    note.only_files = true;

    bool ok = job && result_open(&result, link, id, failure) &&
              result_write_older_files(&result, were_written, newer, failure) &&
              link_ask_done(link, QUEUE__REQUEST__REQUEST_FETCHED, &note.base, failure);
    archive_close(&result);
    return ok || fail_within(failure, "the outputs of job %ju", (uintmax_t)id);
}
