#include "client/runner/upstream.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/job/npy.h"
#include "client/job/output.h"
#include "client/runner/archive.h"

static struct written_file *add(struct writes *writes, const struct archive *archive,
                                const char *name)
{
    char *path = archive_path(archive, name);

    VECTOR_PUSH(&writes->files,
                (struct written_file){must(strdup(name)), .path = output_resolve(path)});
    free(path);
    return &writes->files.items[writes->files.count - 1];
}

struct place {
    const struct archive *archive;
    const Queue__Entry *entry;
};

static FILE *open_place(void *context, const char *path, uint64_t *size, struct failure *failure)
{
    const struct place *place = context;

    (void)path, (void)failure;
    return archive_read(place->archive, place->entry, size);
}

static bool list_result(struct writes *writes, int fd, struct failure *failure)
{
    struct archive result;
    bool ok = archive_open(&result, fd, failure);

    for (size_t i = 0; ok && i < result.index->n_entries; i++) {
        struct place place = {&result, result.index->entries[i]};
        struct job_store store = {.open = open_place, .context = &place};
        struct failure not_an_array;
        gputask_layout layout;

        if (place.entry->role != QUEUE__ROLE__ROLE_OUTPUT)
            continue;

        struct written_file *file = add(writes, &result, place.entry->name);
        if (npy_read(&store, file->name, &layout, NULL, &not_an_array))
            file->layout = layout;
    }
    archive_close(&result);
    return ok;
}

static FILE *open_input(void *context, const char *path, uint64_t *size, struct failure *failure)
{
    const struct stored_job *stored = context;
    const Queue__Entry *entry = stored_job_find(stored, path, failure);

    return entry ? archive_read(&stored->archive, entry, size) : NULL;
}

static bool foresee_input(void *stored, const char *path, bool *is_to_come, gputask_layout *layout,
                          struct failure *failure)
{
    const Queue__Entry *entry = stored_job_find(stored, path, failure);

    *is_to_come = entry && entry->role == QUEUE__ROLE__ROLE_EARLIER_OUTPUT;
    if (*is_to_come && layout)
        *layout = entry_layout(entry);
    return entry != NULL;
}

static FILE *refuse_output(void *context, const char *path, struct failure *failure)
{
    (void)context;
    fail(failure, EX_CANTCREAT, "%s is not to be written now", path);
    return NULL;
}

static void add_planned(struct writes *writes, const struct stored_job *stored,
                        const struct job *job, const struct job_file *planned, bool is_save)
{
    const struct job_buffer *buffer = &job->buffers.items[planned->buffer];
    struct written_file *file = add(writes, &stored->archive, planned->path);

    file->is_numbered = is_save && strstr(basename(planned->path), JOB_COUNTER);
    if (buffer->layout_known)
        file->layout = buffer->layout;
}

static bool list_planned(struct writes *writes, int fd, struct failure *failure)
{
    struct stored_job stored;
    struct job_store store = {
        .open = open_input, .foresee = foresee_input, .create = refuse_output, .context = &stored};
    struct job job = {0};
    bool ok = stored_job_open(&stored, fd, failure);

    if (ok) {
        struct job_request request = stored.options.job;

        request.store = &store;
        ok = job_load(&job, &request, failure);
    }
    for (size_t i = 0; ok && i < job.saves.count; i++)
        add_planned(writes, &stored, &job, &job.saves.items[i], true);
    for (size_t i = 0; ok && i < job.outputs.count; i++)
        add_planned(writes, &stored, &job, &job.outputs.items[i], false);
    if (ok && job.trace)
        add(writes, &stored.archive, job.trace);
    job_free(&job);
    stored_job_close(&stored);
    return ok;
}

bool writes_find(struct writes *writes, struct link *link, uint64_t id, struct failure *failure)
{
    Queue__Open request = QUEUE__OPEN__INIT;

    *writes = (struct writes){0};
    request.id = id;
    request.input_until_end = true;

    const Queue__Job *job =
        link_ask_job(link, QUEUE__REQUEST__REQUEST_OPEN, &request.base, failure);
    if (!job)
        return failure->status == GPUTASK_NOT_FOUND;

    int fd = link_take_file(link);
    bool ok = true;
    if (job->state == QUEUE__STATE__STATE_COMPLETED)
        ok = list_result(writes, fd, failure);
    else if (job->spec->awaits_input)
        writes->unknown = true;
    else if (job->state <= QUEUE__STATE__STATE_RUNNING)
        ok = list_planned(writes, fd, failure);
    close(fd);
    return ok || fail_within(failure, "--after: job %ju", (uintmax_t)id);
}

/* The name of the snapshot that goes to `path`, to free(); or NULL. */
static char *match_snapshot(const struct written_file *file, const char *path)
{
    const char *counter = strstr(basename(file->path), JOB_COUNTER);
    size_t before = counter ? (size_t)(counter - file->path) : 0;
    uint64_t n = 0;

    if (!counter || strncmp(path, file->path, before) != 0)
        return NULL;
    /* The digits that follow the counter may be a part of the name, so each length is tried. */
    for (const char *digit = path + before; *digit >= '0' && *digit <= '9'; digit++) {
        n = n * 10 + (uint64_t)(*digit - '0');

        char *numbered = output_number(file->path, n);
        bool matches = strcmp(numbered, path) == 0;
        free(numbered);
        if (matches)
            return output_number(file->name, n);
    }
    return NULL;
}

const struct written_file *writes_match(const struct writes *writes, const char *path, char **name)
{
    for (size_t i = writes->files.count; i-- > 0;) {
        const struct written_file *file = &writes->files.items[i];

        if (!file->path)
            continue;
        if (file->is_numbered)
            *name = match_snapshot(file, path);
        else
            *name = strcmp(file->path, path) == 0 ? must(strdup(file->name)) : NULL;
        if (*name)
            return file;
    }
    return NULL;
}

void writes_free(struct writes *writes)
{
    for (size_t i = 0; i < writes->files.count; i++) {
        free(writes->files.items[i].name);
        free(writes->files.items[i].path);
    }
    free(writes->files.items);
}
