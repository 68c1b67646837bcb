#include "client/runner/exec_monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/process.h"

enum { READY = STDERR_FILENO + 1 };

bool detach_begin(bool *is_child, struct failure *failure)
{
    int ends[2], status = 0;
    char byte;

    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -1 : fork();
    *is_child = child == 0;
    if (child < 0) {
        fail_status(failure, GPUTASK_LIMIT, strerror(errno));
        return fail_within(failure, "cannot detach");
    }
    if (child == 0) {
        setsid();
        /* When a job ends, the daemon does not kill descendants of it that have this name. */
        prctl(PR_SET_NAME, PROCESS_DETACHED_KEEPER);
        dup2(ends[1], READY);
        closefrom(READY + 1);
        fcntl(READY, F_SETFD, FD_CLOEXEC);
        return true;
    }
    close(ends[1]);

    bool is_queued = read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    if (is_queued)
        return true;
    waitpid(child, &status, 0);
    return fail_quietly(failure, WIFEXITED(status) ? WEXITSTATUS(status) : EX_FAILED);
}

void detach_finish(int log)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    dup2(nothing, STDIN_FILENO);
    dup2(log >= 0 ? log : nothing, STDOUT_FILENO);
    dup2(log >= 0 ? log : nothing, STDERR_FILENO);
    close(nothing);
    send(READY, "", 1, MSG_NOSIGNAL);
    close(READY);
}
