#include "client/runner/result.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/job/input.h"
#include "client/job/output.h"
#include "client/job/text.h"
#include "client/runner/terminal.h"
#include "common/util.h"

bool result_open(struct archive *result, struct link *link, uint64_t id, struct failure *failure)
{
    int fd = link_open_file(link, id, false, failure);

    *result = (struct archive){0};
    if (fd < 0)
        return false;

    bool ok = archive_open(result, fd, failure);
    close(fd);
    return ok;
}

const Queue__Entry *result_find(const struct archive *result, const char *name)
{
    for (size_t i = result->index->n_entries; i-- > 0;) {
        const Queue__Entry *entry = result->index->entries[i];

        if (entry->role == QUEUE__ROLE__ROLE_OUTPUT && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static bool file_holds(const char *path, const unsigned char *bytes, uint64_t size)
{
    char piece[64 << 10];
    struct failure ignored;
    uint64_t file_size;
    FILE *file = input_open(NULL, path, &file_size, &ignored);
    bool is_same = file && file_size == size;

    for (uint64_t done = 0; is_same && done < size; done += sizeof piece) {
        size_t part = MIN(size - done, sizeof piece);

        is_same = fread(piece, part, 1, file) == 1 && memcmp(piece, bytes + done, part) == 0;
    }
    if (file)
        fclose(file);
    return is_same;
}

static void warn_if_changed(const struct archive *result, const Queue__Entry *entry,
                            const char *path)
{
    /* A job may have written a file several times, and the last counts. */
    if (file_holds(path, result->bytes + entry->offset, entry->size) ||
        entry != result_find(result, entry->name))
        return;

    char *shown = text_escape(path, TEXT_ONE_LINE);
    fprintf(stderr,
            "gputask: %s has changed since it was written, and is left as it is; remove it to get "
            "the job's own again\n",
            shown);
    free(shown);
}

bool result_write_older_files(const struct archive *result, bool only_missing,
                              struct written_paths *newer, struct failure *failure)
{
    struct outputs outputs = {0};
    size_t first = newer->paths.count, ignored;
    bool ok = true;

    for (size_t i = 0; ok && i < result->index->n_entries; i++) {
        const Queue__Entry *entry = result->index->entries[i];

        if (entry->role != QUEUE__ROLE__ROLE_OUTPUT)
            continue;

        char *path = archive_path(result, entry->name), *resolved = output_resolve(path);
        bool is_superseded = resolved && names_find(&newer->set, resolved, &ignored);
        if (resolved)
            VECTOR_PUSH(&newer->paths, resolved);
        if (!is_superseded && only_missing && access(path, F_OK) == 0)
            warn_if_changed(result, entry, path);
        else if (!is_superseded)
            ok = outputs_add_bytes(&outputs, path, result->bytes + entry->offset, entry->size,
                                   failure) &&
                 !interrupted(failure);
        free(path);
    }
    ok = ok && outputs_commit(&outputs, failure);
    outputs_free(&outputs);
    for (size_t i = first; ok && i < newer->paths.count; i++)
        names_set(&newer->set, newer->paths.items[i], i);
    return ok;
}

bool result_write_files(const struct archive *result, bool only_missing, struct failure *failure)
{
    struct written_paths none = {0};
    bool ok = result_write_older_files(result, only_missing, &none, failure);

    written_paths_free(&none);
    return ok;
}

void written_paths_free(struct written_paths *written)
{
    names_free(&written->set);
    for (size_t i = 0; i < written->paths.count; i++)
        free(written->paths.items[i]);
    free(written->paths.items);
}
