#include "client/runner/exec_monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/job/text.h"
#include "client/runner/job_messages.h"
#include "client/runner/terminal.h"
#include "client/runner/upstream.h"
#include "common/util.h"
#include "proto/process.h"

enum {
    /* How long to wait for a daemon that is down. A user is watching a foreground command. */
    FOREGROUND_RETRY_S = 5,
    DETACHED_RETRY_S = 24 * 3600,
    RETRY_MS = 200,
    /* For what exits by itself just after the command, such as a `tee` that reads its output. */
    STRAGGLER_MS = 200,
    CLOCK_TICK_MS = 10, /* The unit of a process's start time. */
    EX_CANNOT_RUN = 126,
    EX_NO_SUCH_COMMAND = 127,
};

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/* The daemon sees that the monitor has gone, and ends the job. */
static void exit_on_signal(int number)
{
    _exit(EX_SIGNAL + number);
}

/* Ignored signals stay ignored, for the command too, as under nohup. */
void monitor_catch_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        if (signal(passed_signals[i], exit_on_signal) == SIG_IGN)
            signal(passed_signals[i], SIG_IGN);
}

static bool has_lost_job(const struct exec_monitor *monitor)
{
    struct stat status;

    return monitor->spool_file && fstat(monitor->spool_file, &status) == 0 && status.st_nlink == 0;
}

bool monitor_may_retry(struct exec_monitor *monitor, const struct failure *failure,
                       uint64_t *since_ns)
{
    uint64_t retry_s = monitor->is_detached ? DETACHED_RETRY_S : FOREGROUND_RETRY_S;

    if (*since_ns == 0)
        *since_ns = now_ns();
    link_close(&monitor->link);
    if ((failure->status != GPUTASK_UNAVAILABLE && failure->status != GPUTASK_LIMIT) ||
        now_ns() - *since_ns > retry_s * 1000000000 || has_lost_job(monitor))
        return false;

    /* Once the command has started these are blocked, and must still end a long wait. */
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    return sigtimedwait(&endings, NULL, &(struct timespec){.tv_nsec = RETRY_MS * 1000000L}) < 0;
}

const Queue__Job *monitor_request(struct exec_monitor *monitor, Queue__Request type,
                                  const ProtobufCMessage *request, struct failure *failure)
{
    const Queue__Job *job;
    uint64_t since_ns = 0;

    while (!(job = link_ask_job(&monitor->link, type, request, failure)) &&
           monitor_may_retry(monitor, failure, &since_ns))
        continue;
    return job;
}

static const Queue__Job *ask_about_job(struct exec_monitor *monitor, Queue__Request type,
                                       struct failure *failure)
{
    Queue__Watch request = QUEUE__WATCH__INIT;

    request.id = monitor->id;
    return monitor_request(monitor, type, &request.base, failure);
}

/* Returns the job once it has reached `state`, through any number of restarts. */
static const Queue__Job *await(struct exec_monitor *monitor, Queue__State state,
                               struct failure *failure)
{
    const Queue__Job *job;

    while (!(job = link_await(&monitor->link, monitor->id, state, failure)) &&
           ask_about_job(monitor, QUEUE__REQUEST__REQUEST_WATCH, failure))
        continue;
    return job;
}

/* The child connects for itself, so that the daemon learns from the socket which process to watch,
 * and has that on disk before the command runs. `output` is the pipe to the log, or -1. */
static _Noreturn void exec_child(struct exec_monitor *monitor, const sigset_t *mask, int output)
{
    struct failure failure;

    sigprocmask(SIG_SETMASK, mask, NULL);

    const Queue__Job *job = ask_about_job(monitor, QUEUE__REQUEST__REQUEST_ATTACH, &failure);
    if (job) {
        environment_set(job, monitor->link.socket);
        if (output >= 0) {
            dup2(output, STDOUT_FILENO);
            dup2(output, STDERR_FILENO);
        }
        execvp(monitor->command[0], monitor->command);

        int status = errno == ENOENT ? EX_NO_SUCH_COMMAND : EX_CANNOT_RUN;
        fail(&failure, EX_NOINPUT, "cannot run %s: %s", monitor->command[0], strerror(errno));
        failure.exit_status = status;
    }
    report_failure(&failure, false);
    _exit(failure.exit_status);
}

/* A terminal signals the command itself, except that it hangs up on a session's leader alone. */
static bool is_to_be_passed(const siginfo_t *info)
{
    return info->si_signo != SIGCHLD &&
           (info->si_code != SI_KERNEL || (info->si_signo == SIGHUP && getsid(0) == getpid()));
}

/* Reaps the children that have exited, and says whether any others are left. */
static bool has_children(void)
{
    pid_t reaped;

    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

static void await_stragglers(void)
{
    static const struct timespec pause = {.tv_nsec = CLOCK_TICK_MS * 1000000L};
    uint64_t deadline_ns = now_ns() + STRAGGLER_MS * UINT64_C(1000000);
    sigset_t exits;

    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    while (has_children() && now_ns() < deadline_ns)
        sigtimedwait(&exits, NULL, &pause);
}

/* Returns the command's process id, or -1 with errno set. `mask` is the signal mask for it. */
static pid_t start_command(struct exec_monitor *monitor, const sigset_t *mask)
{
    int ends[2] = {-1, -1};

    /* Older children are told apart from the command's by their start times. */
    if (has_children())
        poll(NULL, 0, CLOCK_TICK_MS);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (monitor->is_detached && pipe2(ends, O_CLOEXEC) < 0))
        return -1;

    pid_t child = fork();
    if (child == 0)
        exec_child(monitor, mask, ends[1]);
    if (child > 0 && monitor->is_detached && !logger_start(ends)) {
        kill(child, SIGKILL);
        child = -1;
    }
    if (monitor->is_detached) {
        close(ends[0]);
        close(ends[1]);
    }
    return child;
}

/* Sets `status` as waitpid() does. Leaves the signals blocked, so that it can be reported. */
static bool run_command(struct exec_monitor *monitor, int *status, struct failure *failure)
{
    sigset_t awaited, before;
    siginfo_t info;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        sigaddset(&awaited, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    link_close(&monitor->link);

    pid_t child = start_command(monitor, &before);
    if (child < 0) {
        fail_status(failure, GPUTASK_LIMIT, strerror(errno));
        return fail_within(failure, "cannot start the command");
    }
    monitor->process = process_identify(child);
    for (pid_t reaped; (reaped = waitpid(-1, status, WNOHANG)) != child;)
        if (reaped <= 0 && sigwaitinfo(&awaited, &info) > 0 && is_to_be_passed(&info))
            kill(child, info.si_signo);
    await_stragglers();
    return true;
}

/* Ends what the command has left running, when the daemon is not there to do it. */
static void kill_leftovers(const struct exec_monitor *monitor)
{
    Queue__Job job = QUEUE__JOB__INIT;
    struct family family = {0};

    job.uid = getuid();
    job.keeper = process_identify(getpid());
    job.process = monitor->process;
    while (job.process && family_gather(&family, &job) && family.members.count > 0) {
        family_signal(&family, SIGKILL);
        poll(NULL, 0, CLOCK_TICK_MS);
    }
    family_free(&family);
    queue__process__free_unpacked(job.keeper, NULL);
}

static bool report_end(struct exec_monitor *monitor, int status, struct failure *failure)
{
    int exit_status = WIFSIGNALED(status) ? EX_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    Queue__Finish finish = QUEUE__FINISH__INIT;
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;

    finish.id = monitor->id;
    finish.outcome = &outcome;
    outcome.status = exit_status == 0 ? GPUTASK_OK : GPUTASK_FAILED;
    outcome.exit_status = (uint32_t)exit_status;
    outcome.message = WIFSIGNALED(status)
                          ? text_format("the command was ended by signal %d (%s)", WTERMSIG(status),
                                        strsignal(WTERMSIG(status)))
                          : text_format("the command exited with status %d", exit_status);

    const Queue__Job *job =
        monitor_request(monitor, QUEUE__REQUEST__REQUEST_FINISH, &finish.base, failure);
    free(outcome.message);
    if (!job) {
        fail_within(failure, "the command's end is not recorded");
        report_failure(failure, false);
    }

    /* The outcomes differ if the daemon stopped the command. */
    bool ok = job && job->outcome && job->outcome->status != outcome.status
                  ? job_succeeded(job, failure)
                  : exit_status == 0 || fail_quietly(failure, exit_status);
    /* The daemon finds the remaining processes through this one, which must stay until then. */
    struct failure ignored;
    if (!job || (job->state == QUEUE__STATE__STATE_RUNNING &&
                 !await(monitor, QUEUE__STATE__STATE_COMPLETED, &ignored)))
        kill_leftovers(monitor);
    return ok;
}

/* Writes the outputs of upstream jobs. If that fails, so does the job, and nothing runs. */
static bool write_sources(struct exec_monitor *monitor, struct failure *failure)
{
    Queue__Finish finish = QUEUE__FINISH__INIT;
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;
    struct failure ignored;
    uint64_t since_ns = 0;
    struct written_paths written = {0};
    size_t left = monitor->sources.count;

    while (left > 0) {
        if (upstream_write_files(&monitor->link, monitor->sources.items[left - 1], &written,
                                 failure))
            left--;
        else if (!monitor_may_retry(monitor, failure, &since_ns))
            break;
    }
    written_paths_free(&written);
    if (left == 0)
        return true;
    finish.id = monitor->id;
    finish.outcome = &outcome;
    outcome.status = GPUTASK_FAILED;
    outcome.exit_status = (uint32_t)failure->exit_status;
    outcome.message = failure->text;
    link_ask_job(&monitor->link, QUEUE__REQUEST__REQUEST_FINISH, &finish.base, &ignored);
    return false;
}

/* Fails with the command's exit status, if that is not 0. */
static bool monitor_run(struct exec_monitor *monitor, struct failure *failure)
{
    const Queue__Job *job = await(monitor, QUEUE__STATE__STATE_RUNNING, failure);
    int status = 0;

    if (!job)
        return false;
    if (job->state != QUEUE__STATE__STATE_RUNNING)
        return job_succeeded(job, failure);
    job_warn_if_on_host(monitor->link.socket, job);

    bool ok = write_sources(monitor, failure) && run_command(monitor, &status, failure) &&
              report_end(monitor, status, failure);
    queue__process__free_unpacked(monitor->process, NULL);
    return ok;
}

static bool enqueue(struct exec_monitor *monitor, const Queue__Spec *spec, struct failure *failure)
{
    if (!link_ask_job(&monitor->link, QUEUE__REQUEST__REQUEST_SUBMIT, &spec->base, failure))
        return false;

    int log = link_take_file(&monitor->link);
    const Queue__Job *job =
        link_ask_job(&monitor->link, QUEUE__REQUEST__REQUEST_COMMIT, NULL, failure);
    if (job)
        monitor->id = job->id;

    bool ok = job && (!monitor->is_detached || job_print_id(monitor->options, job->id, failure));
    if (ok && monitor->is_detached) {
        detach_finish(log);
        monitor->spool_file = STDOUT_FILENO;
    }
    if (log >= 0)
        close(log);
    return ok;
}

bool run_exec(const struct run_options *options, Queue__Spec *spec, char *const *command,
              struct failure *failure)
{
    struct exec_monitor monitor = {
        .options = options,
        .link.socket = options->connection.socket,
        .command = command,
        .is_detached = spec->kind == QUEUE__KIND__KIND_DETACHED,
    };
    struct upstream upstream = {.link = &monitor.link, .spec = spec};
    bool is_child;

    if (monitor.is_detached && !detach_begin(&is_child, failure))
        return false;
    if (monitor.is_detached && !is_child)
        return true;

    bool ok = upstream_list_writers(&upstream, &monitor.sources, failure);
    upstream_free(&upstream);
    spec->sources = monitor.sources.items;
    spec->n_sources = monitor.sources.count;
    ok = ok && enqueue(&monitor, spec, failure) && monitor_run(&monitor, failure);
    free(monitor.sources.items);
    link_close(&monitor.link);
    return ok;
}
