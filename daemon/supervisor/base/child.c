/* This uses fork() because uv_spawn() cannot run a descriptor, set groups or close stray files. It
 * also waits for the exec, which a user who stops the child could delay for ever. */
#include "daemon/supervisor/base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"

enum { CANNOT_RUN = 126, PROGRAM_DESCRIPTOR = CHILD_DESCRIPTORS, LAST_READS = 16 };

struct child {
    pid_t pid;
    struct user *user;
    void (*exited)(void *context, int status);
    void *context;
    uv_signal_t sigchld;
    /* Another user's child writes to this pipe, which we copy to the log at a limited rate. */
    int output;
    uv_poll_t poll;
};

static char *path_beside_us(const char *name)
{
    char self[PATH_MAX] = "", *path;

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return must(strdup(name));
    if (asprintf(&path, "%s/%s", dirname(self), name) < 0)
        out_of_memory();
    return path;
}

bool program_open(struct program *program, const char *path, struct error *error)
{
    program->path = strchr(path, '/') ? must(strdup(path)) : path_beside_us(path);
    program->fd = open(program->path, O_PATH | O_CLOEXEC);
    return program->fd >= 0 || error_set(error, GPUTASK_UNAVAILABLE, "cannot run %s: %s",
                                         program->path, strerror(errno));
}

void program_close(struct program *program)
{
    if (program->path && program->fd >= 0)
        close(program->fd);
    free(program->path);
}

static _Noreturn void give_up(const struct child_options *options, const char *step)
{
    dprintf(STDERR_FILENO, "%s cannot %s: %s\n", options->program->path, step, strerror(errno));
    _exit(CANNOT_RUN);
}

/* Sets up descriptors 0 to 3, puts the program's after them, and closes all others. */
static bool arrange_descriptors(const struct child_options *options, int output)
{
    int sources[PROGRAM_DESCRIPTOR + 1] = {
        [STDIN_FILENO] = open("/dev/null", O_RDONLY),
        [STDOUT_FILENO] = output < 0 ? STDOUT_FILENO : output,
        [STDERR_FILENO] = output < 0 ? STDERR_FILENO : output,
        [STDERR_FILENO + 1] = -1,
        [PROGRAM_DESCRIPTOR] = options->program->fd,
    };

    /* Move them out of the way first, since one may have the number that another is to get. */
    for (int fd = 0; fd <= PROGRAM_DESCRIPTOR; fd++) {
        if (fd < CHILD_DESCRIPTORS && options->descriptors[fd])
            sources[fd] = options->descriptors[fd];
        if (sources[fd] >= 0 &&
            (sources[fd] = fcntl(sources[fd], F_DUPFD, PROGRAM_DESCRIPTOR + 1)) < 0)
            return false;
    }
    for (int fd = 0; fd <= PROGRAM_DESCRIPTOR; fd++) {
        if (sources[fd] < 0)
            close(fd);
        else if (dup3(sources[fd], fd, fd == PROGRAM_DESCRIPTOR ? O_CLOEXEC : 0) < 0)
            return false;
    }
    closefrom(PROGRAM_DESCRIPTOR + 1);
    return true;
}

static _Noreturn void become(const struct child_options *options, char **variables, int output,
                             pid_t parent)
{
    sigset_t none;

    /* In its own session it misses a Ctrl-C, so the supervisor can let its work finish. */
    if (setsid() < 0 || chdir("/") < 0 || !arrange_descriptors(options, output))
        give_up(options, "be set up");
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    const char *failed = options->user ? confine(&options->user->identity) : NULL;
    if (failed)
        give_up(options, failed);
    /* This must come after the change of user, which clears it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        give_up(options, "follow the supervisor");
    if (getppid() != parent)
        _exit(CANNOT_RUN);

    fexecve(PROGRAM_DESCRIPTOR, options->arguments, variables);
    /* A script's interpreter, as for a profiler's wrapper, reads it through the descriptor. */
    if (errno == ENOENT && fcntl(PROGRAM_DESCRIPTOR, F_SETFD, 0) == 0)
        fexecve(PROGRAM_DESCRIPTOR, options->arguments, variables);
    give_up(options, "be run");
}

/* Logs what the child has written, and returns the result of read(). */
static ssize_t copy_output(struct child *child)
{
    char text[4096], *rest;
    ssize_t size = read(child->output, text, sizeof text - 1);

    text[MAX(size, 0)] = '\0';
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        log_within(&child->user->log, LOG_INFO, "process %d of uid %u says: %s", child->pid,
                   child->user->uid, line);
    return size;
}

static void on_output(uv_poll_t *poll, int status, int events)
{
    (void)events;
    if (copy_output(poll->data) == 0 || status < 0)
        uv_poll_stop(poll);
}

static void on_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;

    if (child->output < 0) {
        free(child);
        return;
    }
    uv_close((uv_handle_t *)&child->poll, on_closed);
    close(child->output);
    child->output = -1;
}

static void on_sigchld(uv_signal_t *handle, int number)
{
    struct child *child = handle->data;
    int status;

    (void)number;
    if (waitpid(child->pid, &status, WNOHANG) != child->pid)
        return;
    for (int i = 0; i < LAST_READS && child->output >= 0 && copy_output(child) > 0; i++)
        continue;
    uv_close((uv_handle_t *)handle, on_closed);
    if (child->exited)
        child->exited(child->context, status);
}

/* Returns the end to write to, or -1. */
static int watch_output(struct child *child, uv_loop_t *loop)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (uv_poll_init(loop, &child->poll, ends[0]) < 0)
        out_of_memory();
    child->output = ends[0];
    child->poll.data = child;
    uv_poll_start(&child->poll, UV_READABLE, on_output);
    return ends[1];
}

static pid_t fork_child(const struct child_options *options, int output)
{
    environment variables = environment_for(options->user, options->state);
    pid_t parent = getpid();
    sigset_t all, before;

    /* Our handlers must not run in the child. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        become(options, variables.items, output, parent);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    environment_free(&variables);
    return pid;
}

static struct child *watch(uv_loop_t *loop, void (*exited)(void *context, int status),
                           void *context)
{
    struct child *child = must(malloc(sizeof *child));

    *child = (struct child){.exited = exited, .context = context, .output = -1};
    uv_signal_init(loop, &child->sigchld);
    child->sigchld.data = child;
    uv_signal_start(&child->sigchld, on_sigchld, SIGCHLD);
    return child;
}

struct child *child_start(uv_loop_t *loop, const struct child_options *options, struct error *error)
{
    struct child *child = watch(loop, options->exited, options->context);
    bool is_foreign = options->user && options->user->uid != geteuid();

    child->user = options->user;
    int output = is_foreign ? watch_output(child, loop) : -1;
    child->pid = is_foreign && output < 0 ? -1 : fork_child(options, output);
    if (child->pid < 0) {
        error_set(error, GPUTASK_LIMIT, "cannot start %s: %s", options->program->path,
                  strerror(errno));
        uv_close((uv_handle_t *)&child->sigchld, on_closed);
        child = NULL;
    }
    if (output >= 0)
        close(output);
    return child;
}

pid_t child_start_early(const struct child_options *options)
{
    return fork_child(options, -1);
}

struct child *child_adopt(uv_loop_t *loop, pid_t pid, void (*exited)(void *context, int status),
                          void *context)
{
    struct child *child = watch(loop, exited, context);

    child->pid = pid;
    raise(SIGCHLD); /* It may have exited already. */
    return child;
}

void child_redirect(struct child *child, void (*exited)(void *context, int status), void *context)
{
    child->exited = exited;
    child->context = context;
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

void child_kill(const struct child *child, int signal)
{
    kill(child->pid, signal);
}

bool child_is_stopped(const struct child *child)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)child->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid == child->pid;
}
