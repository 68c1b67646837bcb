/* The compiling child only supervises. A process group below it does the work, so the child can
 * kill all of that and clean up, whatever happens to the compiler or the worker. */
#include "daemon/compile/child.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

enum { MAX_SETTING = 1 << 20, FTW_DESCRIPTORS = 16 };

static bool read_setting(const char *name, uint64_t *value, unsigned shift, struct error *error)
{
    const char *text = getenv(name);
    char *end;

    if (text && *text) {
        *value = strtoull(text, &end, 10);
        if (*end || *value < 1 || *value > MAX_SETTING)
            return error_set(error, GPUTASK_INVALID,
                             "the daemon's %s is '%.40s', not a whole number from 1 to %d", name,
                             text, MAX_SETTING);
    }
    *value <<= shift;
    return true;
}

static bool read_limits(struct child_limits *limits, struct error *error)
{
    *limits = (struct child_limits){.seconds = 60, .memory = 4096, .cache = 512};
    return read_setting("GPUTASK_COMPILE_SECONDS", &limits->seconds, 0, error) &&
           read_setting("GPUTASK_COMPILE_MIB", &limits->memory, 20, error) &&
           read_setting("GPUTASK_CACHE_MIB", &limits->cache, 20, error);
}

static void kill_group(int signal)
{
    (void)signal;
    kill(0, SIGKILL);
}

static _Noreturn void work(const struct child_request *request, const struct child_limits *limits,
                           const char *directory)
{
    int reply_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    setpgid(0, 0);
    signal(SIGTERM, kill_group);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits->memory, limits->memory});
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (chdir(directory) != 0 || setenv("TMPDIR", directory, 1) != 0)
        _exit(EX_OSERR);

    record reply = resolve(request, limits);
    _exit(bytes_write(reply_fd, record_bytes(&reply)) ? 0 : EX_IOERR);
}

static bool watch(const struct child_request *request, const struct child_limits *limits,
                  const char *directory, struct error *error)
{
    const char *name = request->source.name;
    int alive[2], status = 0;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = pipe2(alive, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return error_set(error, GPUTASK_FAILED, "cannot start the compiler: %s", strerror(errno));
    if (pid == 0)
        work(request, limits, directory);
    setpgid(pid, pid);
    close(alive[1]);

    struct pollfd ends[] = {{.fd = alive[0], .events = POLLIN},
                            {.fd = STDIN_FILENO, .events = POLLIN}};
    int ready = poll(ends, 2, (int)limits->seconds * 1000);
    kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    while (waitpid(-pid, NULL, 0) > 0)
        continue;
    close(alive[0]);

    if (ready == 0)
        return error_set(error, GPUTASK_LIMIT,
                         "%s: compiling is past the time limit of %" PRIu64
                         " s (GPUTASK_COMPILE_SECONDS)",
                         name, limits->seconds);
    return status == 0 || error_set(error, GPUTASK_LIMIT,
                                    "%s: the compiler died, perhaps at its memory limit of %" PRIu64
                                    " MiB (GPUTASK_COMPILE_MIB)",
                                    name, limits->memory >> 20);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

static bool compile(const struct child_request *request, struct error *error)
{
    const char *base = getenv("TMPDIR");
    struct child_limits limits;
    char directory[PATH_MAX];

    if (!read_limits(&limits, error))
        return false;
    if (!base || base[0] != '/')
        base = P_tmpdir;
    snprintf(directory, sizeof directory, "%s/gputask-compile-XXXXXX", base);
    if (!mkdtemp(directory))
        return error_set(error, GPUTASK_FAILED, "cannot make a directory in %s to compile in: %s",
                         base, strerror(errno));
    bool ok = watch(request, &limits, directory, error);
    nftw(directory, remove_entry, FTW_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    return ok;
}

int program_compiler_main(int argc, char **argv)
{
    errno = 0;
    struct bytes file = bytes_map(STDOUT_FILENO), rest = file;
    struct child_request request;
    struct error error;

    (void)argv;
    if (!file.data && errno == ENOMEM)
        out_of_memory();
    if (argc != 0 || !file.data) {
        fputs("gputask-worker: --compile is for the worker's own use\n", stderr);
        return EX_USAGE;
    }
    closefrom(3);
    request.target = record_take(&rest).data;
    const char *name = record_take(&rest).data;
    request.names = record_take(&rest);
    request.source = source_unpack(name, rest);
    if (compile(&request, &error))
        return 0;

    record reply = {0};
    record_put_number(&reply, error.status);
    record_put_text(&reply, error.text);
    bool replied = ftruncate(STDOUT_FILENO, (off_t)file.size) == 0 &&
                   lseek(STDOUT_FILENO, 0, SEEK_END) > 0 &&
                   bytes_write(STDOUT_FILENO, record_bytes(&reply));
    free(reply.items);
    return replied ? 0 : EX_IOERR;
}
