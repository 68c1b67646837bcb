#include "client/runner/archive.h"

#include <stdlib.h>

#include "client/runner/spool_v1.h"

Queue__Submission *stored_job_submission(const struct run_options *options)
{
    Queue__Submission *submission = must(malloc(sizeof *submission));
    VECTOR(ProtobufCBinaryData) settings = {0};

    for (size_t i = 0; i < options->job.setting_count; i++)
        VECTOR_PUSH(&settings, bytes_of_text(options->job.settings[i]));
    queue__submission__init(submission);
    submission->path = bytes_of_text(options->job.path);
    submission->settings = settings.items;
    submission->n_settings = settings.count;
    submission->trace = bytes_of_text(options->job.trace);
    submission->executor = options->connection.executor;
    submission->priority = options->connection.priority;
    submission->timeout_ms = options->connection.time_limit_ms;
    submission->isolated = options->connection.flags & GPUTASK_ISOLATED;
    return submission;
}

static const char *add_text(struct stored_job *stored, ProtobufCBinaryData bytes)
{
    char *text = must(strndup(bytes.len ? (const char *)bytes.data : "", bytes.len));

    VECTOR_PUSH(&stored->texts, text);
    return text;
}

static void read_submission(struct stored_job *stored, const Queue__Submission *submission)
{
    struct job_request *job = &stored->options.job;

    /* The settings come first in `texts`, which so serves as their array. */
    for (size_t i = 0; i < submission->n_settings; i++)
        add_text(stored, submission->settings[i]);
    job->path = add_text(stored, submission->path);
    job->trace = submission->trace.len ? add_text(stored, submission->trace) : NULL;
    job->settings = (const char *const *)stored->texts.items;
    job->setting_count = submission->n_settings;
    stored->options.connection = (gputask_options){
        .size = sizeof(gputask_options),
        .executor = submission->executor,
        .priority = submission->priority,
        .time_limit_ms = submission->timeout_ms,
        .flags = submission->isolated ? GPUTASK_ISOLATED : 0,
    };
}

bool stored_job_open(struct stored_job *stored, int fd, struct failure *failure)
{
    *stored = (struct stored_job){0};
    if (!archive_open(&stored->archive, fd, failure))
        return false;

    Queue__Archive *index = stored->archive.index;
    if ((index->version == 1 && !spool_v1_migrate(index)) || !index->submission)
        return archive_damaged(failure);
    read_submission(stored, index->submission);
    for (size_t i = 0; i < index->n_entries; i++) {
        const Queue__Entry *entry = index->entries[i];

        if (entry->role == QUEUE__ROLE__ROLE_MODULE)
            names_set(&stored->modules, entry->name, i);
        else if (entry->role == QUEUE__ROLE__ROLE_FILE ||
                 entry->role == QUEUE__ROLE__ROLE_EARLIER_OUTPUT)
            names_set(&stored->files, entry->name, i);
    }
    return true;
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
    names_free(&stored->files);
    names_free(&stored->modules);
    for (size_t i = 0; i < stored->texts.count; i++)
        free(stored->texts.items[i]);
    free(stored->texts.items);
    archive_close(&stored->archive);
}
