/* Checks and records a new job. SUBMIT makes it, the client writes its input, and COMMIT lists
 * it. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"

enum { MAX_HEAP_BYTES = 64 << 20 };

static bool check_length(const char *what, size_t length, int most, const char *unit,
                         struct error *error)
{
    return length <= (size_t)most ||
           error_set(error, GPUTASK_LIMIT, "the job's %s is past the limit of %d %s", what, most,
                     unit);
}

static bool check_spec(const Queue__Spec *spec, struct error *error)
{
    bool is_file = spec->kind == QUEUE__KIND__KIND_FILE;

    if (spec->base.n_unknown_fields > 0 || spec->kind > QUEUE__KIND__KIND_DETACHED)
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "the job asks for more than gputaskd %s knows: upgrade and restart it",
                         GPUTASK_VERSION);
    if (!check_length("name", strlen(spec->name), QUEUE__LIMIT__LIMIT_NAME, "bytes", error) ||
        !check_length("command line", strlen(spec->command), QUEUE__LIMIT__LIMIT_TEXT, "bytes",
                      error) ||
        !check_length("directory", strlen(spec->directory), QUEUE__LIMIT__LIMIT_TEXT, "bytes",
                      error) ||
        !check_length("--after", spec->n_after, QUEUE__LIMIT__LIMIT_IDS, "ids", error) ||
        !check_length("list of earlier results", spec->n_sources, QUEUE__LIMIT__LIMIT_IDS, "ids",
                      error))
        return false;
    if (spec->gpus < 1 || spec->gpus > (is_file ? 1 : QUEUE__LIMIT__LIMIT_GPUS) ||
        spec->memory > INT64_MAX || spec->least_memory > spec->memory ||
        is_file != (spec->input_size > 0) ||
        (is_file ? spec->exclusive : spec->uses_named_buffers || spec->awaits_input))
        return error_set(error, GPUTASK_PROTOCOL, "the job's description makes no sense");
    return true;
}

/* A job starts with the groups in the user database, which may differ from the connection's. */
static bool check_user(const struct owner *owner, struct error *error)
{
    const struct users *users = &owner->queue->server->users;
    struct user *user = owner->user;

    if (users_allow(users, &user->identity, error))
        return true;
    users_refresh(users, user);
    return users_allow(users, &user->identity, error) ||
           error_set(error, GPUTASK_DENIED,
                     "the job can never start: the queue goes by the user database, where %s is in "
                     "no group that is allowed (allow = %s); ask an administrator",
                     user->name, users->config->allow.text);
}

static bool check_after(const struct session *session, const Queue__Spec *spec, struct error *error)
{
    for (size_t i = 0; i < spec->n_after; i++)
        if (!session_find(session, spec->after[i], error))
            return error_set(error, error->status, "--after: %s", error->text);
    for (size_t i = 0; i < spec->n_sources; i++)
        if (!session_find(session, spec->sources[i], error))
            return error_set(error, error->status, "a job that it follows: %s", error->text);
    return true;
}

static bool check_counts(const struct job *job, struct error *error)
{
    const struct owner *owner = job->owner;
    /* Count submissions that are not committed yet, or many at once would all pass. */
    uint64_t queued = owner->pending + owner->unlisted - 1;

    if (queued >= owner->user->limits.jobs)
        return error_set(error, GPUTASK_LIMIT,
                         "you have %" PRIu64 " jobs queued, and the jobs limit is %" PRIu64, queued,
                         owner->user->limits.jobs);
    /* Each keeps a connection, and some must be left for `cancel`. */
    if (job_has_monitor(job) && owner->waiting_commands >= sessions_limit() / 2)
        return error_set(error, GPUTASK_LIMIT, "past the limit of %" PRIu64 " commands that wait",
                         sessions_limit() / 2);
    return owner->heap_bytes <= MAX_HEAP_BYTES ||
           error_set(error, GPUTASK_LIMIT,
                     "the records of your jobs are past the limit of %s; `gputask forget` removes "
                     "those of finished jobs",
                     size_describe(MAX_HEAP_BYTES).text);
}

/* Refuses an `exec` inside a job if it could start only after that job has ended. */
static bool check_nesting(const struct job *job, pid_t submitter, struct error *error)
{
    uint64_t outer = job->record->spec->kind == QUEUE__KIND__KIND_COMMAND
                         ? job_blocked_by_waiter(job, submitter)
                         : 0;

    return !outer ||
           error_set(error, GPUTASK_LIMIT,
                     "the job can never start: it runs inside job %" PRIu64
                     ", which holds the memory or the turn that it needs; run the command "
                     "without `exec`, or add --detach",
                     outer);
}

static Queue__Job *make_record(const struct session *session, const Queue__Spec *spec)
{
    const struct identity *identity = &session->owner->user->connected;
    Queue__Job draft = QUEUE__JOB__INIT;

    draft.id = session->owner->queue->last_id + 1;
    draft.uid = identity->uid;
    draft.gid = identity->gid;
    draft.n_groups = identity->groups.count;
    draft.groups = identity->groups.items;
    draft.spec = (Queue__Spec *)spec;
    draft.state = QUEUE__STATE__STATE_PENDING;
    draft.submitted_ms = wall_ms();

    /* Pack and unpack, to get a deep copy. */
    uint8_t *packed = must(malloc(queue__job__get_packed_size(&draft)));
    Queue__Job *record = must(queue__job__unpack(NULL, queue__job__pack(&draft, packed), packed));
    free(packed);
    return record;
}

static bool prepare(struct job *job, pid_t submitter, int *fd, struct error *error)
{
    Queue__Job *record = job->record;
    int spool = job->owner->queue->store.spool;

    if (job_has_monitor(job) && !(record->keeper = process_identify(submitter)))
        return error_set(error, GPUTASK_UNAVAILABLE, "the daemon cannot see your processes");
    job_charge(job, record->spec->input_size);
    if (record->spec->kind == QUEUE__KIND__KIND_COMMAND)
        return true;
    *fd = spool_create(spool, record->id, job_is_command(job) ? SPOOL_LOG : SPOOL_INPUT, error);
    return *fd >= 0;
}

bool submission_begin(struct session *session, const Queue__Spec *spec, int *fd,
                      struct error *error)
{
    struct queue *queue = session->owner->queue;

    *fd = -1;
    if (session->submission)
        return error_set(error, GPUTASK_PROTOCOL, "the last submission is not committed");
    if (!check_spec(spec, error) || !check_user(session->owner, error) ||
        !users_allow_time(session->owner->user, spec->timeout_ms, error) ||
        !check_after(session, spec, error))
        return false;

    struct job *job = job_add(session->owner, make_record(session, spec));
    if (job_is_feasible(job, error) && check_nesting(job, session->pid, error) &&
        check_counts(job, error) && quota_admits(job, error) &&
        (job_is_command(job) || runner_exists(error)) && prepare(job, session->pid, fd, error)) {
        queue->last_id++;
        session->submission = job;
        return true;
    }
    job_free(queue->jobs.items[--queue->jobs.count]);
    return false;
}

bool submission_end(struct session *session, struct error *error)
{
    struct job *job = session->submission;
    const struct queue *queue = job->owner->queue;

    session->submission = NULL;
    if (queue->journal.is_failing)
        *error = queue->failure;
    /* Check `after` again: one may have failed and been forgotten while the input was written. */
    bool ok = !queue->journal.is_failing && check_after(session, job->record->spec, error);
    (ok ? job_register : job_forget)(job);
    return ok;
}

bool submission_check(const struct job *job, struct error *error)
{
    const Queue__Job *record = job->record;

    return spool_size(job->owner->queue->store.spool, record->id, SPOOL_INPUT) ==
               record->spec->input_size ||
           error_set(error, GPUTASK_PROTOCOL, "the input has not the size that was announced");
}
