/* The one file that holds a job's input, and the one that holds its result: see queue.proto. */
#ifndef RUNNER_ARCHIVE_H
#define RUNNER_ARCHIVE_H

#include <stdio.h>

#include "client/job/failure.h"
#include "client/job/names.h"
#include "client/runner/runner.h"
#include "common/must.h"
#include "proto/queue.pb-c.h"

/* The entries of an archive that is being written, in the order of their bytes. All zeros is an
 * empty one. */
struct catalog {
    VECTOR(Queue__Entry *) entries;
    uint64_t bytes;
    Queue__Submission *submission; /* Of an input. The catalog frees it. */
};

/* Returns the entry, which stays the catalog's. */
Queue__Entry *catalog_add(struct catalog *catalog, Queue__Role role, const char *name,
                          uint64_t size);
/* Has the last entry end at that offset. */
void catalog_extend(struct catalog *catalog, uint64_t end);
/* Keeps at most the first `count` entries. */
void catalog_truncate(struct catalog *catalog, size_t count);
/* Of the whole archive. */
uint64_t catalog_archive_size(const struct catalog *catalog);
/* Ends the archive, whose entries' bytes are in `fd`, and syncs it. */
bool catalog_write(const struct catalog *catalog, int fd, struct failure *failure);
void catalog_free(struct catalog *catalog);

/* For ROLE_EARLIER_OUTPUT. A layout that is not known is that of a token. */
void entry_set_layout(Queue__Entry *entry, const gputask_layout *layout);
gputask_layout entry_layout(const Queue__Entry *entry);

/* A copy of the text for a `bytes` field, which its message then owns. NULL gives an empty one. */
ProtobufCBinaryData bytes_of_text(const char *text);

/* Appends to an archive. */
bool archive_write(int fd, const void *data, size_t size, struct failure *failure);

/* All zeros is a closed one. */
struct archive {
    unsigned char *bytes;
    size_t size;
    Queue__Archive *index; /* Every entry lies within `bytes`. */
};

/* Leaves `fd` to the caller. Close the archive on failure too. */
bool archive_open(struct archive *archive, int fd, struct failure *failure);
/* The first with that role and, unless it is NULL, that name; or NULL. */
const Queue__Entry *archive_find(const struct archive *archive, Queue__Role role, const char *name);
/* A stream of the entry's bytes, to close. */
FILE *archive_read(const struct archive *archive, const Queue__Entry *entry, uint64_t *size);
/* Where a path that the job names leads from any directory, to free(). */
char *archive_path(const struct archive *archive, const char *name);
/* Returns false. */
bool archive_damaged(struct failure *failure);
void archive_close(struct archive *archive);

/* stored_job.c: a job file as `submit` stored it: how to run it, and where each of its inputs is.
 */

/* All zeros is a closed one. */
struct stored_job {
    struct archive archive;
    struct run_options options;
    struct names files, modules; /* To the index of each in the archive. */
    VECTOR(char *) texts;        /* What `options` points to. */
};

/* What is stored of the options. Give it to a catalog. */
Queue__Submission *stored_job_submission(const struct run_options *options);

/* Leaves `fd` to the caller. Close it on failure too. */
bool stored_job_open(struct stored_job *stored, int fd, struct failure *failure);
/* An entry with ROLE_FILE or ROLE_EARLIER_OUTPUT, or NULL. */
const Queue__Entry *stored_job_find(const struct stored_job *stored, const char *path,
                                    struct failure *failure);
void stored_job_close(struct stored_job *stored);

#endif
