/* What only the files of base/ use. */
#ifndef SUPERVISOR_BASE_INTERNAL_H
#define SUPERVISOR_BASE_INTERNAL_H

#include "daemon/supervisor/base/base.h"

/* cgroup.c */

/* The least `memory.max` of our cgroup v2 and those above it, or UINT64_MAX. libuv 1.44 reads only
 * version 1, and later ones miss a limit that is set above the process's own group. */
uint64_t cgroup_memory_limit(void);

/* confine.c */

/* Ends in NULL. */
typedef VECTOR(char *) environment;

/* The daemon's own user, and NULL, get the daemon's environment. Others get the few variables that
 * find the driver and the compiler, and a home under `state`, which is made if needed. The daemon's
 * user gets such a home too, if the environment names none. */
environment environment_for(struct user *user, const char *state);
void environment_free(environment *variables);

/* For a forked child. Gives up every privilege for good, and checks that it has. Returns NULL, or
 * the step that failed with errno set. */
const char *confine(const struct identity *identity);

/* ini_file.c */

enum { INI_LINE_LIMIT = 4096 };

struct ini_reader {
    const char *path;
    bool (*heading)(struct ini_reader *reader, const char *text, struct error *error);
    bool (*key)(struct ini_reader *reader, const char *name, const char *value,
                struct error *error);
    int line; /* The line that is being read. */
};

/* A failure names the file and the line. */
bool ini_read(struct ini_reader *reader, struct error *error);

#endif
