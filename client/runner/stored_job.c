#include "client/runner/stored_job.h"

#include <stdlib.h>

bool stored_job_open(struct stored_job *stored, int fd, command_parser *parse,
                     struct failure *failure)
{
    *stored = (struct stored_job){0};
    if (!archive_open(&stored->archive, fd, failure))
        return false;
    for (size_t i = 0; i < stored->archive.index->n_entries; i++) {
        const Queue__Entry *entry = stored->archive.index->entries[i];

        if (entry->role == QUEUE__ROLE__ROLE_ARGUMENT)
            VECTOR_PUSH(&stored->arguments, entry->name);
        else if (entry->role == QUEUE__ROLE__ROLE_MODULE)
            names_set(&stored->modules, entry->name, i);
        else if (entry->role == QUEUE__ROLE__ROLE_FILE ||
                 entry->role == QUEUE__ROLE__ROLE_EARLIER_OUTPUT)
            names_set(&stored->files, entry->name, i);
    }
    VECTOR_PUSH(&stored->arguments, NULL);
    return parse((int)stored->arguments.count - 1, stored->arguments.items, &stored->options,
                 failure);
}

const Queue__Entry *stored_job_find(const struct stored_job *stored, const char *path,
                                    struct failure *failure)
{
    size_t index;

    if (names_find(&stored->files, path, &index))
        return stored->archive.index->entries[index];
    fail(failure, EX_NOINPUT, "%s was not queued with the job", path);
    return NULL;
}

void stored_job_close(struct stored_job *stored)
{
    free((void *)stored->options.job.settings);
    names_free(&stored->files);
    names_free(&stored->modules);
    free(stored->arguments.items);
    archive_close(&stored->archive);
}
