/* Writes a job's files. Each is first written to a temporary file in the same folder, and all
 * are renamed together at the end. So nobody sees a partial file, and a failed job changes no
 * file. */
#ifndef JOB_OUTPUT_H
#define JOB_OUTPUT_H

#include "client/job/names.h"
#include "client/job/store.h"
#include "common/must.h"

struct output_file {
    char *path;
    char *temporary;
};

/* All zeros is an empty set. */
struct outputs {
    const struct job_store *store; /* Or NULL. */
    VECTOR(struct output_file) files;
    struct names by_path;
    size_t count; /* Of the whole files, here or in the store. */
};

/* Whether such an array can go into a file of that name: a .png picture, or else a .npy file. */
bool output_suits(const char *path, const gputask_layout *layout, struct failure *failure);
/* The file that writing to `path` would reach, to free(); or NULL with errno set. */
char *output_resolve(const char *path);
/* The path of the `n`th snapshot, to free(). */
char *output_number(const char *pattern, uint64_t n);
/* Finds out whether `path` can be written, and leaves nothing behind. Returns the absolute path
 * without links, to free(), or NULL. */
char *output_probe(const struct job_store *store, const char *path, struct failure *failure);

/* Sets errno on failure. */
typedef bool output_writer(FILE *file, const void *context);

/* These replace what an earlier call wrote for the same file. */
bool outputs_add_with(struct outputs *outputs, const char *path, output_writer *write,
                      const void *context, struct failure *failure);
bool outputs_add_bytes(struct outputs *outputs, const char *path, const void *data, size_t size,
                       struct failure *failure);
bool outputs_add(struct outputs *outputs, const char *path, const gputask_layout *layout,
                 const void *data, struct failure *failure);
/* Drops all but the first `count` files, and adds `ending` to the names that those will take. */
bool outputs_set_aside(struct outputs *outputs, size_t count, const char *ending,
                       struct failure *failure);
bool outputs_commit(struct outputs *outputs, struct failure *failure);
/* Removes what was not committed. */
void outputs_free(struct outputs *outputs);

/* One file on its own. */
bool output_write(const char *path, output_writer *write, const void *context,
                  struct failure *failure);

#endif
