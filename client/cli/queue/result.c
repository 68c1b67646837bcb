#include "client/cli/queue/result.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/cli/interrupt.h"
#include "client/job/output.h"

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

bool result_write_files(const struct archive *result, bool only_missing, struct failure *failure)
{
    struct outputs outputs = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < result->index->n_entries; i++) {
        const Queue__Entry *entry = result->index->entries[i];

        if (entry->role != QUEUE__ROLE__ROLE_OUTPUT)
            continue;

        char *path = archive_path(result, entry->name);
        if (!only_missing || access(path, F_OK) < 0)
            ok = outputs_add_bytes(&outputs, path, result->bytes + entry->offset, entry->size,
                                   failure) &&
                 !interrupted(failure);
        free(path);
    }
    ok = ok && outputs_commit(&outputs, failure);
    outputs_free(&outputs);
    return ok;
}
