#include "daemon/supervisor/private.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

enum { CLAIM_TIMEOUT_MS = 60000, MARKER_TIMEOUT_MS = 3000 };

/* The marker is an abstract socket with the daemon's path as its name, which nobody can delete. It
 * tells a starting daemon that another is alive, and is about to restore its deleted files. Anyone
 * could bind that name, so it only ever causes a short wait. */
static bool take_marker(struct endpoint *endpoint, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    memcpy(address.sun_path + 1, path, strlen(path));
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof address) == 0) {
        shutdown(fd, SHUT_RD);
        endpoint->marker = fd;
        return true;
    }
    bool is_taken = errno == EADDRINUSE;
    if (fd >= 0)
        close(fd);
    return !is_taken;
}

static bool await_marker(struct endpoint *endpoint, const char *path, struct error *error)
{
    for (int waited = 0; !take_marker(endpoint, path) && waited < MARKER_TIMEOUT_MS;
         waited += ENDPOINT_RETRY_MS) {
        if (endpoint_answers(path))
            return error_set(error, GPUTASK_EXISTS, "another daemon is serving %s", path);
        usleep(ENDPOINT_RETRY_MS * 1000);
    }
    return true;
}

/* systemd-tmpfiles skips a folder that is locked, and so spares the lock file and the log too. */
static void lock_folder(struct endpoint *endpoint, const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return;
    flock(fd, LOCK_SH | LOCK_NB);
    if (endpoint->folder > 0)
        close(endpoint->folder);
    endpoint->folder = fd;
}

bool private_keep_folder(struct endpoint *endpoint, struct error *error)
{
    char path[sizeof endpoint->path];
    const char *folder = dirname(memcpy(path, endpoint->path, sizeof path));

    if (mkdir(folder, 0700) < 0 && errno != EEXIST)
        return error_set(error, GPUTASK_DENIED, "cannot make %s: %s", folder, strerror(errno));
    if (!directory_is_ours(folder, error))
        return false;
    lock_folder(endpoint, folder);
    return true;
}

void private_release(struct endpoint *endpoint)
{
    if (endpoint->folder > 0)
        close(endpoint->folder);
    if (endpoint->marker > 0)
        close(endpoint->marker);
}

bool private_claim(struct endpoint *endpoint, const char *path, struct error *error)
{
    char copy[sizeof endpoint->path];

    if (!await_marker(endpoint, path, error))
        return false;
    for (int waited = 0; waited < CLAIM_TIMEOUT_MS; waited += ENDPOINT_RETRY_MS) {
        if (endpoint_try_claim(endpoint, path, error)) {
            lock_folder(endpoint, dirname(memcpy(copy, endpoint->path, sizeof copy)));
            return true;
        }
        if (error->status != GPUTASK_EXISTS || endpoint_answers(path))
            return false;
        usleep(ENDPOINT_RETRY_MS * 1000);
    }
    return error_set(error, GPUTASK_UNAVAILABLE, "another daemon has locked %s and does not answer",
                     path);
}

static _Noreturn void await_start(pid_t child, int done)
{
    int status = 0;

    if (TEMP_FAILURE_RETRY(read(done, &(char){0}, 1)) == 1)
        _exit(EX_OK);
    waitpid(child, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static bool cannot_detach(struct error *error)
{
    return error_set(error, GPUTASK_UNAVAILABLE, "cannot detach: %s", strerror(errno));
}

bool private_fork(const struct endpoint *endpoint, struct private_start *start, struct error *error)
{
    char directory[sizeof endpoint->path], path[sizeof directory + sizeof "/log"];

    memcpy(directory, endpoint->path, sizeof directory);
    snprintf(path, sizeof path, "%s/log", dirname(directory));
    umask(077);
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (log < 0)
        return error_set(error, GPUTASK_DENIED, "cannot write %s: %s", path, strerror(errno));

    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return cannot_detach(error);
    close(ends[child > 0]);
    if (child > 0)
        await_start(child, ends[0]);
    *start = (struct private_start){log, ends[1]};
    return true;
}

bool private_detach(const struct private_start *start, struct error *error)
{
    bool ok = (setsid() >= 0 && chdir("/") == 0 && dup2(start->log, STDOUT_FILENO) >= 0 &&
               dup2(start->log, STDERR_FILENO) >= 0) ||
              cannot_detach(error);

    if (ok && write(start->done, "", 1) < 0)
        log_line("the process that started the daemon has gone");
    close(start->log);
    close(start->done);
    return ok;
}
