/* Copies a detached command's output from a pipe into its log.
 *
 * The command does not get the log itself, because opening /dev/stderr anew would truncate it. The
 * copying has a process of its own, so that the command goes on if its monitor is stopped or
 * killed. The daemon counts that process among the job's, so the log is complete once the job has
 * ended. */
#include "client/runner/exec_monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* The log cannot grow, so the note goes over its last bytes. */
static void note_loss(int cause)
{
    char note[128];
    int flags = fcntl(STDOUT_FILENO, F_GETFL);
    int length =
        snprintf(note, sizeof note, "\ngputask: output was dropped here: %.64s\n", strerror(cause));

    if (fcntl(STDOUT_FILENO, F_SETFL, flags & ~O_APPEND) == 0 &&
        lseek(STDOUT_FILENO, -length, SEEK_END) >= 0)
        dprintf(STDOUT_FILENO, "%s", note);
    fcntl(STDOUT_FILENO, F_SETFL, flags);
}

/* The daemon takes the same lock while it shortens a log. What a full disk or the file size limit
 * refuses is dropped, so that the command never waits for room. */
static void append(const char *bytes, ssize_t size)
{
    ssize_t written;

    flock(STDOUT_FILENO, LOCK_EX);
    for (; size > 0 && (written = write(STDOUT_FILENO, bytes, (size_t)size)) > 0; size -= written)
        bytes += written;
    if (size > 0)
        note_loss(errno);
    flock(STDOUT_FILENO, LOCK_UN);
}

bool logger_start(const int pipe_ends[2])
{
    char piece[64 << 10];
    sigset_t all;
    pid_t child = fork();

    if (child != 0)
        return child > 0;
    /* It must survive the SIGTERM that ends the job, to copy the command's last output. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    close(pipe_ends[1]);
    for (ssize_t size; (size = read(pipe_ends[0], piece, sizeof piece)) > 0;)
        append(piece, size);
    _exit(0);
}
