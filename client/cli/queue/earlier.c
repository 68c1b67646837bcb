#include "client/cli/queue/earlier.h"

#include <stdlib.h>

#include "client/job/output.h"

bool earlier_learn(struct earlier *earlier, struct failure *failure)
{
    if (earlier->is_known)
        return true;
    earlier->is_known = true;
    return ancestors_find(&earlier->ancestors, earlier->link, earlier->spec, failure);
}

/* Of the job at that index in `ancestors.files`, or NULL. */
static const struct writes *writes_of(struct earlier *earlier, size_t index,
                                      struct failure *failure)
{
    const job_ids *files = &earlier->ancestors.files;
    size_t age = files->count - 1 - index;

    while (earlier->writes.count <= age) {
        uint64_t id = files->items[files->count - 1 - earlier->writes.count];
        struct writes writes;

        if (!writes_find(&writes, earlier->link, id, failure)) {
            writes_free(&writes);
            return NULL;
        }
        VECTOR_PUSH(&earlier->writes, writes);
    }
    return &earlier->writes.items[age];
}

bool earlier_find_output(struct earlier *earlier, const char *path, struct earlier_output *output,
                         struct failure *failure)
{
    char *resolved = output_resolve(path);
    bool ok = earlier_learn(earlier, failure);

    *output = (struct earlier_output){0};
    for (size_t i = earlier->ancestors.files.count; ok && resolved && !output->job && i-- > 0;) {
        const struct writes *writes = writes_of(earlier, i, failure);
        const struct written_file *file =
            writes ? writes_match(writes, resolved, &output->name) : NULL;

        ok = writes != NULL;
        if (file) {
            output->job = earlier->ancestors.files.items[i];
            output->layout = file->layout;
        }
    }
    free(resolved);
    return ok;
}

bool earlier_list_writers(struct earlier *earlier, job_ids *ids, struct failure *failure)
{
    if (!earlier_learn(earlier, failure))
        return false;
    for (size_t i = 0; i < earlier->ancestors.files.count; i++) {
        const struct writes *writes = writes_of(earlier, i, failure);

        if (!writes)
            return false;
        if (writes->unknown || writes->files.count > 0)
            VECTOR_PUSH(ids, earlier->ancestors.files.items[i]);
    }
    return true;
}

void earlier_free(struct earlier *earlier)
{
    for (size_t i = 0; i < earlier->writes.count; i++)
        writes_free(&earlier->writes.items[i]);
    free(earlier->writes.items);
    free(earlier->ancestors.files.items);
}

bool earlier_write_files(struct link *link, uint64_t id, struct written_paths *newer,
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
