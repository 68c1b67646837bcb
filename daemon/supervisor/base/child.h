/* A process that the supervisor starts as some user, and never waits for. */
#ifndef SUPERVISOR_BASE_CHILD_H
#define SUPERVISOR_BASE_CHILD_H

#include <uv.h>

#include "daemon/supervisor/base/users.h"

/* Held open, so that an upgrade does not change what a running daemon starts. */
struct program {
    char *path;
    int fd;
};

/* A `path` without a slash is beside gputaskd. Close it on failure too. */
bool program_open(struct program *program, const char *path, struct error *error);
void program_close(struct program *program);

enum { CHILD_DESCRIPTORS = 4 };

struct child_options {
    const struct program *program;
    char *const *arguments; /* From argv[0]. */
    struct user *user;      /* NULL: as the supervisor, with its privileges. */
    const char *state;      /* Holds the caches of users other than the daemon's own. Or NULL. */
    /* Lent, to become 0 to 3; it has no others. With 0 here, the input is /dev/null, the two
     * outputs go to the log, and there is no descriptor 3. */
    int descriptors[CHILD_DESCRIPTORS];
    /* `status` is that of waitpid(). The child is freed afterwards. */
    void (*exited)(void *context, int status);
    void *context;
};

struct child;

/* It starts in "/" and in a session of its own, has no capabilities, and dies with the supervisor.
 * If it cannot become its user or run its program, it says why and exits with 126. */
struct child *child_start(uv_loop_t *loop, const struct child_options *options,
                          struct error *error);
pid_t child_pid(const struct child *child);
void child_kill(const struct child *child, int signal);
bool child_is_stopped(const struct child *child);

#endif
