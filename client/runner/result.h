/* The files of a queued job that has ended, as the spool holds them. */
#ifndef RUNNER_RESULT_H
#define RUNNER_RESULT_H

#include "client/job/names.h"
#include "client/runner/archive.h"
#include "client/runner/link.h"

/* Close the archive on failure too. */
bool result_open(struct archive *result, struct link *link, uint64_t id, struct failure *failure);
/* The last file that the job wrote under that name, or NULL. */
const Queue__Entry *result_find(const struct archive *result, const char *name);

/* Writes the files where the job named them. With `only_missing` it replaces none, and warns of
 * those that differ from the job's. */
bool result_write_files(const struct archive *result, bool only_missing, struct failure *failure);

/* The files that some jobs have written, by their paths without links. All zeros is an empty set.
 */
struct written_paths {
    struct names set;
    VECTOR(char *) paths;
};

/* The same for one of several jobs, which must come newest first. It skips the files in `newer`,
 * and on success adds its own. */
bool result_write_older_files(const struct archive *result, bool only_missing,
                              struct written_paths *newer, struct failure *failure);
void written_paths_free(struct written_paths *written);

#endif
