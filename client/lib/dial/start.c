#include "client/lib/dial/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lib/dial/place.h"
#include "common/util.h"

enum { BRIEF_START_NS = 500000000 };

static const char daemon_name[] = "gputaskd";

static const char *find_daemon(char path[static PATH_MAX])
{
    const char *given = place_variable("GPUTASK_DAEMON");
    char library[PATH_MAX];
    Dl_info info;

    if (given)
        return given;
    /* The version string lies in the library, even when this code is linked into a program, so
     * its address leads to the library's file. */
    if (dladdr(gputask_version(), &info) && realpath(info.dli_fname, library) &&
        snprintf(path, PATH_MAX, "%s/../bin/%s", dirname(library), daemon_name) < PATH_MAX &&
        access(path, X_OK) == 0)
        return path;
    return daemon_name;
}

/* The child keeps none of the caller's terminal, descriptors or signal settings. Returns an errno
 * value, or 0. */
static int spawn_detached(pid_t *child, char *const *arguments, int messages)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    posix_spawn_file_actions_init(&actions);
    int failure = ENOMEM;
    if (!posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO) &&
        !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0) &&
        !posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO) &&
        !posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1))
        failure = posix_spawnp(child, arguments[0], &actions, &attributes, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static bool await_start(pid_t child, int messages, struct error *error)
{
    char text[sizeof error->text];
    int status = 0;
    uint64_t patient_until_ns = now_ns() + BRIEF_START_NS;
    pid_t waited;

    /* A daemon that waits for another's lock can take a minute, which a signal may cut short. */
    while ((waited = waitpid(child, &status, 0)) < 0 && errno == EINTR)
        if (now_ns() > patient_until_ns)
            return error_set(error, GPUTASK_INTERRUPTED,
                             "interrupted while the private daemon was starting");

    bool reaped = waited == child;
    ssize_t length = pread(messages, text, sizeof text, 0);

    /* In a program that reaps every child or ignores SIGCHLD, only the messages can tell. */
    if (reaped ? status == 0 : length <= 0)
        return true;
    if (length <= 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "the private daemon did not start: %s %d",
                         WIFSIGNALED(status) ? "signal" : "exit status",
                         WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return error_set(error, GPUTASK_UNAVAILABLE, "the private daemon did not start: %.*s",
                     (int)length - (text[length - 1] == '\n'), text);
}

bool start_private_daemon(const char *socket, struct error *error)
{
    char path[PATH_MAX];
    char *arguments[] = {(char *)find_daemon(path), "--private", "--socket", (char *)socket, NULL};
    pid_t child = 0;

    /* Reading a pipe to its end would wait for every process that has inherited it. Reading a
     * memfd does not. */
    int messages = memfd_create("gputaskd-messages", MFD_CLOEXEC);
    if (messages < 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot start the private daemon: %s",
                         strerror(errno));

    int failure = spawn_detached(&child, arguments, messages);
    bool ok = failure ? error_set(error, GPUTASK_UNAVAILABLE,
                                  "cannot run %s: %s; install it, or set GPUTASK_DAEMON",
                                  arguments[0], strerror(failure))
                      : await_start(child, messages, error);
    close(messages);
    return ok;
}
