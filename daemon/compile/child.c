/* The compiling child only supervises. A process group below it does the work, so the child can
 * kill all of that and clean up, whatever happens to the compiler or the worker.
 *
 * The leader of that group is the *helper*. It keeps its compiler loaded and its directory, until
 * it fails, grows large or has been idle for some minutes. */
#include "daemon/compile/child.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

enum {
    MAX_SETTING = 1 << 20,
    IDLE_MS = 5 * 60 * 1000,
    MAX_RESIDENT_KIB = 384 << 10,
    KEPT_HEAP_BYTES = 32 << 20,
};

struct helper {
    const char *target;
    pid_t pid; /* 0 while there is none. */
    int socket;
    char directory[PATH_MAX];
};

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

static bool take_byte(int socket)
{
    return TEMP_FAILURE_RETRY(recv(socket, &(char){0}, 1, 0)) == 1;
}

static bool send_byte(int socket)
{
    return send(socket, "", 1, MSG_NOSIGNAL) == 1;
}

/* Returns the file's mapping, which the request points into. */
static struct bytes read_request(int fd, struct child_request *request)
{
    struct bytes file = bytes_map(fd), rest = file;

    if (!file.data)
        out_of_memory();
    const char *name = record_take(&rest).data;
    request->names = record_take(&rest);
    request->source = source_unpack(name, rest);
    return file;
}

static bool has_grown(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_maxrss > MAX_RESIDENT_KIB;
}

static void answer(struct session *session, int exchange_file)
{
    struct child_request request;
    struct bytes file = read_request(exchange_file, &request);
    record reply = resolve(session, &request);

    if (!bytes_write(exchange_file, record_bytes(&reply)))
        _exit(EX_IOERR);
    free(reply.items);
    bytes_unmap(file);
}

/* Unless the first request is there already. That one reports whatever fails here. */
static void warm_up(struct session *session, int socket)
{
    struct pollfd request = {.fd = socket, .events = POLLIN};
    struct error unused;

    if (session_open(session, &unused) && poll(&request, 1, 0) == 0 && !session_prepare(session))
        _exit(EX_TEMPFAIL);
}

static _Noreturn void help(const struct helper *helper, const struct child_limits *limits,
                           int socket)
{
    const char *directory = helper->directory;
    struct session session = {.target = helper->target, .limits = *limits};
    int exchange_file = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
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
    snprintf(session.workspace.root, sizeof session.workspace.root, "%s", directory);
    /* Otherwise each compile would give its memory back, and the next fault it in again. */
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES / 2);
    mallopt(M_TOP_PAD, KEPT_HEAP_BYTES / 2);

    if (session_gains_by_warming(session.target))
        warm_up(&session, socket);
    while (take_byte(socket)) {
        answer(&session, exchange_file);
        if (session.is_spent || has_grown() || !send_byte(socket))
            break;
        if (!session_prepare(&session))
            _exit(EX_TEMPFAIL);
    }
    _exit(EX_OK);
}

/* Returns its status. */
static int helper_end(struct helper *helper)
{
    int status = 0;

    if (!helper->pid)
        return 0;
    kill(-helper->pid, SIGKILL);
    waitpid(helper->pid, &status, 0);
    while (waitpid(-helper->pid, NULL, 0) > 0)
        continue;
    close(helper->socket);
    remove_tree(helper->directory);
    helper->pid = 0;
    return status;
}

static bool helper_start(struct helper *helper, const struct child_limits *limits,
                         struct error *error)
{
    const char *base = getenv("TMPDIR");
    int ends[2];

    if (!base || base[0] != '/')
        base = P_tmpdir;
    snprintf(helper->directory, sizeof helper->directory, "%s/gputask-compile-XXXXXX", base);
    if (!mkdtemp(helper->directory))
        return error_set(error, GPUTASK_FAILED, "cannot make a directory in %s to compile in: %s",
                         base, strerror(errno));
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid < 0) {
        error_set(error, GPUTASK_FAILED, "cannot start the compiler: %s", strerror(errno));
        rmdir(helper->directory);
        return false;
    }
    if (pid == 0) {
        close(ends[0]);
        help(helper, limits, ends[1]);
    }
    setpgid(pid, pid);
    close(ends[1]);
    helper->pid = pid;
    helper->socket = ends[0];
    return true;
}

enum outcome { REPLIED, REPLIED_LAST, FAILED };

static enum outcome compile(struct helper *helper, const char *name, struct error *error)
{
    struct child_limits limits;

    if (!read_limits(&limits, error))
        return FAILED;
    if (helper->pid && access(helper->directory, F_OK) != 0)
        helper_end(helper);
    bool is_new = !helper->pid;
    if (is_new && !helper_start(helper, &limits, error))
        return FAILED;

    struct pollfd ends[] = {{.fd = helper->socket, .events = POLLIN},
                            {.fd = STDIN_FILENO, .events = POLLIN}};
    send_byte(helper->socket);
    int ready = poll(ends, 2, (int)limits.seconds * 1000);
    if (ends[0].revents && take_byte(helper->socket))
        return REPLIED;
    int status = helper_end(helper);
    if (status == 0)
        return REPLIED_LAST;
    /* It could not get ready, and has not looked at this request. */
    if (!is_new && WIFEXITED(status) && WEXITSTATUS(status) == EX_TEMPFAIL)
        return compile(helper, name, error);

    if (ready == 0)
        error_set(error, GPUTASK_LIMIT,
                  "%s: compiling is past the time limit of %" PRIu64 " s (GPUTASK_COMPILE_SECONDS)",
                  name, limits.seconds);
    else
        error_set(error, GPUTASK_LIMIT,
                  "%s: the compiler died, perhaps at its memory limit of %" PRIu64
                  " MiB (GPUTASK_COMPILE_MIB)",
                  name, limits.memory >> 20);
    return FAILED;
}

/* Takes the place of whatever the helper has appended to the request. */
static bool reply_with(const struct error *error, size_t request_size)
{
    record reply = {0};

    record_put_number(&reply, error->status);
    record_put_text(&reply, error->text);
    bool replied = ftruncate(STDOUT_FILENO, (off_t)request_size) == 0 &&
                   lseek(STDOUT_FILENO, 0, SEEK_END) > 0 &&
                   bytes_write(STDOUT_FILENO, record_bytes(&reply));
    free(reply.items);
    return replied;
}

/* False once the worker has closed its end. Ends a helper that has died or is idle for long. */
static bool await_request(struct helper *helper)
{
    struct pollfd ends[] = {{.fd = helper->socket, .events = POLLIN},
                            {.fd = STDIN_FILENO, .events = POLLIN}};

    if (helper->pid && (poll(ends, 2, IDLE_MS) == 0 || ends[0].revents))
        helper_end(helper);
    return take_byte(STDIN_FILENO);
}

int program_compiler_main(int argc, char **argv)
{
    struct helper helper = {.target = argv[0]};
    struct child_limits limits;
    struct error error;
    struct stat input;
    enum outcome outcome = REPLIED;
    int status = EX_OK;

    if (argc != 1 || fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        fputs("gputask-worker: --compile is for the worker's own use\n", stderr);
        return EX_USAGE;
    }
    closefrom(3);
    /* It ends with the worker, and must live to remove the files. */
    signal(SIGTERM, SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (read_limits(&limits, &error))
        helper_start(&helper, &limits, &error);
    while (outcome == REPLIED && await_request(&helper)) {
        struct child_request request;
        struct bytes file = read_request(STDOUT_FILENO, &request);

        outcome = compile(&helper, request.source.name, &error);
        if (outcome == FAILED && !reply_with(&error, file.size))
            status = EX_IOERR;
        bytes_unmap(file);
        if (outcome == REPLIED)
            send_byte(STDIN_FILENO);
    }
    helper_end(&helper);
    return status;
}
