/* The files of a queued job that has ended, as the spool holds them. */
#ifndef CLI_QUEUE_RESULT_H
#define CLI_QUEUE_RESULT_H

#include "client/cli/queue/archive.h"
#include "client/cli/queue/link.h"

/* Close the archive on failure too. */
bool result_open(struct archive *result, struct link *link, uint64_t id, struct failure *failure);
/* The last file that the job wrote under that name, or NULL. */
const Queue__Entry *result_find(const struct archive *result, const char *name);
/* Writes the files where the job named them. With `only_missing`, it replaces none. */
bool result_write_files(const struct archive *result, bool only_missing, struct failure *failure);

#endif
