#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/queue/arguments.h"
#include "client/cli/verbs.h"
#include "client/runner/link.h"
#include "client/runner/terminal.h"

enum { FOLLOW_MS = 100 };

static const struct flag follow_flag = {"follow", .help = "Go on until the job has ended",
                                        .letter = 'f'};

static bool print_rest(int log, struct failure *failure)
{
    char piece[64 << 10];
    struct stat status;
    ssize_t size;

    /* The daemon drops the middle of a log that passes the quota. */
    if (fstat(log, &status) == 0 && status.st_size < lseek(log, 0, SEEK_CUR))
        lseek(log, QUEUE__LIMIT__LIMIT_LOG_PART, SEEK_SET);
    while ((size = read(log, piece, sizeof piece)) > 0) {
        if (fwrite(piece, (size_t)size, 1, stdout) != 1 || fflush(stdout) != 0)
            return fail(failure, EX_CANTCREAT, "cannot write to standard output: %s",
                        strerror(errno));
        if (interrupted(failure))
            return false;
    }
    return size == 0 || fail(failure, EX_NOINPUT, "cannot read the log: %s", strerror(errno));
}

/* Without this, only the job's next line would show that a reader such as `grep -m1` has left. */
static bool has_reader(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};

    return poll(&out, 1, 0) <= 0;
}

/* `log` is -1 until there is one: a job file gets it when it starts. */
static bool print_log(struct link *link, uint64_t id, bool follow, int *log,
                      struct failure *failure)
{
    Queue__State state = QUEUE__STATE__STATE_NONE;

    do {
        const Queue__Job *job = link_watch(link, id, state, FOLLOW_MS, failure);

        if (!job)
            return false;
        if (job->spec->kind == QUEUE__KIND__KIND_COMMAND)
            return fail(failure, EX_NOINPUT,
                        "job %" PRIu64 " has no log, since it was run without --detach", id);
        state = job->state;
        if (*log < 0 && job->started_ms && (*log = link_open_file(link, id, true, failure)) < 0 &&
            failure->status != GPUTASK_NOT_FOUND)
            return false;
        if (*log >= 0 && !print_rest(*log, failure))
            return false;
    } while (follow && state <= QUEUE__STATE__STATE_RUNNING && has_reader());
    if (state > QUEUE__STATE__STATE_RUNNING)
        link_confirm_fetch(link, id, true);
    return true;
}

static bool show_log(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    uint64_t id;
    int log = -1;
    bool ok = parse_job_id(options->words.items[1], &id, failure) &&
              check_job_owners(&link, options, failure) &&
              print_log(&link, id, options_have(options, &follow_flag), &log, failure);

    if (log >= 0)
        close(log);
    link_close(&link);
    return ok;
}

const struct verb logs_verb = {
    .name = "logs",
    .operands = "ID",
    .summary = "Print what a detached command has written",
    .details = "That is its standard output and standard error, in one. The log of a job file\n"
               "holds only warnings and errors.",
    .flags = FLAGS(&follow_flag, &user_flag),
    .least_operands = 1,
    .most_operands = 1,
    .run = show_log,
};
