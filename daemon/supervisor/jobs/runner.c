/* Runs each job file in a child, its *runner*: the gputask command, as the job's user.
 *
 * A start can fail through no fault of the job's, as with a full disk or a broken driver, and the
 * next start would fail too. So that this does not fail the whole queue, a job that has not begun
 * becomes pending again, and its user's job files back off for a while. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"
#include "proto/allocator.h"

enum { SHORTEST_PAUSE_MS = 200, LONGEST_PAUSE_MS = 30000, LEAST_DISK = STORE_RESERVE / 4 };

/* Unlike the worker's program, this is opened for each job. After an upgrade, it must be able to
 * read what the newer `gputask submit` wrote. */
static bool open_runner(struct program *program, struct error *error)
{
    const char *path = getenv("GPUTASK_RUNNER");

    return program_open(program, path && *path ? path : "gputask", error);
}

bool runner_exists(struct error *error)
{
    struct program program;
    bool exists = open_runner(&program, error);

    program_close(&program);
    return exists;
}

void runner_mark_lost(struct job *job)
{
    job_fail(job, GPUTASK_LOST, "the daemon stopped while the job was running");
}

/* Makes the job pending again. Its nearly empty files must be gone before the next start. */
static void take_back(struct job *job)
{
    spool_remove(job->owner->queue->store.spool, job->record->id,
                 SPOOL_BIT(SPOOL_RESULT) | SPOOL_BIT(SPOOL_LOG));
    job_requeue(job);
}

static void back_off(struct job *job, const char *reason)
{
    struct backoff *backoff = &job->owner->backoff;
    struct user *user = job->owner->user;
    uint64_t now = loop_ms(job->owner->queue);

    if (backoff->pause_ms == 0)
        log_within(&user->log, LOG_WARNING, "the job files of uid %u cannot start: %s", user->uid,
                   reason);
    if (now >= backoff->until_ms)
        backoff->pause_ms = MIN(MAX(2 * backoff->pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
    backoff->until_ms = now + backoff->pause_ms;
    error_set(&backoff->reason, GPUTASK_AGAIN, "%s", reason);
    take_back(job);
}

/* Whether a runner's failure to connect may go away by itself. Memory can be short for a while: an
 * isolated job's context is not reserved, and outside programs can take reserved memory. */
static bool is_transient(const struct job *job, gputask_status status)
{
    const struct server *server = job->owner->queue->server;
    const struct device *device = job->reservations.items[0].device;

    if (status == GPUTASK_NO_MEMORY)
        return ledger_context(server, device) <=
               ledger_most(server, job->owner->user, device, MEMORY_DEVICE);
    return status == GPUTASK_UNAVAILABLE || status == GPUTASK_LIMIT;
}

/* Decides what becomes of a job whose runner has exited. `status` is that of waitpid(). */
static void conclude(struct job *job, const Queue__Outcome *outcome, int status)
{
    bool has_ended = *outcome->message, may_go_back = !outcome->has_begun && !job->record->outcome;
    bool is_cut_off =
        job->owner->queue->server->stopping &&
        (!has_ended || outcome->status == GPUTASK_LOST || outcome->status == GPUTASK_UNAVAILABLE);
    struct error error;

    job->record->has_files =
        outcome->has_files && outcome->has_begun && quota_apply(job, 0, &error);
    if (outcome->has_begun)
        job->owner->backoff.pause_ms = 0;
    if (is_cut_off) {
        (may_go_back ? take_back : runner_mark_lost)(job);
    } else if (!has_ended) {
        error_set(&error, GPUTASK_LOST, "its runner ended with %s %d; see `gputask logs`",
                  WIFSIGNALED(status) ? "signal" : "exit status",
                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        job_fail(job, error.status, error.text);
    } else if (may_go_back && is_transient(job, outcome->status)) {
        back_off(job, outcome->message);
    } else if (outcome->status == GPUTASK_OK && !quota_apply(job, 0, &error)) {
        job_fail(job, error.status, error.text);
    } else {
        job_end(job, outcome);
    }
}

static void on_exited(void *context, int status)
{
    static const Queue__Outcome no_outcome = QUEUE__OUTCOME__INIT;
    struct job *job = context;
    uint8_t bytes[2 * QUEUE__LIMIT__LIMIT_MESSAGE];
    ssize_t size = pread(job->outcome_file, bytes, sizeof bytes, 0);
    Queue__Outcome *outcome = queue__outcome__unpack(MUST_ALLOCATOR, (size_t)MAX(size, 0), bytes);

    close(job->outcome_file);
    job->runner = NULL;
    conclude(job, outcome ? outcome : &no_outcome, status);
    queue__outcome__free_unpacked(outcome, NULL);
}

/* Fails with GPUTASK_LIMIT if the machine is short of disk or descriptors. */
static bool open_descriptors(const struct job *job, int *fds, struct error *error)
{
    const struct queue *queue = job->owner->queue;
    int spool = queue->store.spool;
    uint64_t id = job->record->id;

    if (spool_disk(spool).free < LEAST_DISK)
        return error_set(error, GPUTASK_LIMIT, "the disk of %s is full", queue->folder);
    return (fds[QUEUE__RUNNER__RUNNER_INPUT] = spool_open(spool, id, SPOOL_INPUT, error)) >= 0 &&
           (fds[QUEUE__RUNNER__RUNNER_RESULT] = spool_create(spool, id, SPOOL_RESULT, error)) >=
               0 &&
           (fds[QUEUE__RUNNER__RUNNER_LOG] = spool_create(spool, id, SPOOL_LOG, error)) >= 0 &&
           ((fds[QUEUE__RUNNER__RUNNER_OUTCOME] = memfd_create("outcome", MFD_CLOEXEC)) >= 0 ||
            error_set(error, GPUTASK_LIMIT, "cannot start its runner: %s", strerror(errno)));
}

static void launch(struct job *job)
{
    struct server *server = job->owner->queue->server;
    char *given = server->endpoint.path;
    char *absolute = *given == '/' ? NULL : realpath(given, NULL); /* The runner starts in "/". */
    struct program program;
    struct child_options options = {
        .program = &program,
        .arguments = (char *[]){"gputask", "run-queued", "--socket", absolute ? absolute : given,
                                "--device", job->record->devices[0], NULL},
        .user = job->owner->user,
        .descriptors = {-1, -1, -1, -1},
        .exited = on_exited,
        .context = job,
    };
    int *fds = options.descriptors;
    struct error error;
    bool exists = open_runner(&program, &error);

    if (exists && open_descriptors(job, fds, &error))
        job->runner = child_start(&server->loop, &options, &error);
    if (job->runner) {
        job->reservations.items[0].pid = child_pid(job->runner);
        job->outcome_file = fds[QUEUE__RUNNER__RUNNER_OUTCOME];
        fds[QUEUE__RUNNER__RUNNER_OUTCOME] = -1;
    } else if (!exists || error.status == GPUTASK_LIMIT) {
        back_off(job, error.text);
    } else {
        job_fail(job, error.status, error.text);
    }
    for (size_t i = 0; i < CHILD_DESCRIPTORS; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    program_close(&program);
    free(absolute);
}

void runners_launch(struct queue *queue)
{
    for (struct job *job = queue->running, *next; job; job = next) {
        next = job->next;
        if (job_is_command(job) || job->runner)
            continue;
        if (queue->server->stopping)
            job_requeue(job);
        else if (journal_has_stored(job))
            launch(job);
    }
}

bool runners_live(const struct queue *queue)
{
    for (const struct job *job = queue->running; job; job = job->next)
        if (job->runner)
            return true;
    return false;
}

void runners_kill(struct queue *queue)
{
    for (struct job *job = queue->running; job; job = job->next)
        if (job->runner)
            child_kill(job->runner, SIGKILL);
}
