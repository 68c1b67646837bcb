/* Starts a child process as some user, and reports its exit without blocking. */
#ifndef SUPERVISOR_BASE_CHILD_H
#define SUPERVISOR_BASE_CHILD_H

#include <uv.h>

#include "daemon/supervisor/base/users.h"

/* A program is kept open, so that an upgrade does not change what a running daemon starts. */
struct program {
    char *path;
    int fd;
};

/* A `path` without a slash is looked for beside gputaskd. Close the program on failure too. */
bool program_open(struct program *program, const char *path, struct error *error);
void program_close(struct program *program);

enum { CHILD_DESCRIPTORS = 4 };

struct child_options {
    const struct program *program;
    char *const *arguments; /* From argv[0]. */
    struct user *user;      /* NULL: as the supervisor, with its privileges. */
    const char *state;      /* Holds the caches of users other than the daemon's own. Or NULL. */
    /* The child gets copies of these as 0 to 3, and no others. An entry of 0 means the default:
     * /dev/null for the input, the log for the two outputs, and no descriptor 3. */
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
/* Starts a process of the daemon's own user before there is a loop, and returns its pid, or -1. Its
 * exit is not reported until it is adopted. */
pid_t child_start_early(const struct child_options *options);
struct child *child_adopt(uv_loop_t *loop, pid_t pid, void (*exited)(void *context, int status),
                          void *context);
/* Changes whom its exit is reported to. `exited` may be NULL. */
void child_redirect(struct child *child, void (*exited)(void *context, int status), void *context);
pid_t child_pid(const struct child *child);
void child_kill(const struct child *child, int signal);
bool child_is_stopped(const struct child *child);

#endif
