#include "client/cli/queue/submitted.h"

#include <stdlib.h>

#include "client/cli/queue/verbs.h"

bool submitted_open(struct submitted *submitted, int fd, struct failure *failure)
{
    struct options *options = &submitted->options;

    *submitted = (struct submitted){0};
    if (!archive_open(&submitted->archive, fd, failure))
        return false;
    for (size_t i = 0; i < submitted->archive.index->n_entries; i++) {
        const Queue__Entry *entry = submitted->archive.index->entries[i];

        if (entry->role == QUEUE__ROLE__ROLE_ARGUMENT)
            VECTOR_PUSH(&submitted->arguments, entry->name);
        else if (entry->role == QUEUE__ROLE__ROLE_MODULE)
            names_set(&submitted->modules, entry->name, i);
        else if (entry->role == QUEUE__ROLE__ROLE_FILE ||
                 entry->role == QUEUE__ROLE__ROLE_EARLIER_OUTPUT)
            names_set(&submitted->files, entry->name, i);
    }
    VECTOR_PUSH(&submitted->arguments, NULL);
    return options_parse(options, (const struct verb *const[]){&submit_verb, NULL},
                         (int)submitted->arguments.count - 1, submitted->arguments.items,
                         failure) &&
           (options->verb ? options_suit(options, failure)
                          : fail(failure, EX_DATAERR, "the job has no command line"));
}

const Queue__Entry *submitted_find(const struct submitted *submitted, const char *path,
                                   struct failure *failure)
{
    size_t index;

    if (names_find(&submitted->files, path, &index))
        return submitted->archive.index->entries[index];
    fail(failure, EX_NOINPUT, "%s was not queued with the job", path);
    return NULL;
}

void submitted_close(struct submitted *submitted)
{
    options_free(&submitted->options);
    names_free(&submitted->files);
    names_free(&submitted->modules);
    free(submitted->arguments.items);
    archive_close(&submitted->archive);
}
