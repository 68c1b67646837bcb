/* Handles each request of queue.proto. One that changes the queue is answered after its commit. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"
#include "proto/arena.h"

enum { PAGE_BYTES = 128 << 10 };

/* A job as a reply shows it. It owns `job.reason`, and borrows all else from the job. */
struct view {
    Queue__Job job;
    Queue__Spec spec;
};

/* `known` is the reason why the job waits, or NULL to work that out. */
static void view_init(struct view *view, const struct job *job, const char *known)
{
    struct error reason;

    *reason.text = '\0';
    if (!known && job->is_listed && job_is_pending(job))
        admission_explain(job, &reason);
    view->job = *job->record;
    view->spec = *job->record->spec;
    view->job.spec = &view->spec;
    view->job.n_groups = 0;
    view->job.needs_input_now = job->is_listed && late_input_is_due(job);
    view->job.reason = must(strdup(known ? known : reason.text));
}

/* Closes `fd`. */
static bool reply_with_job(struct session *session, const struct job *job, int fd)
{
    struct view view;

    view_init(&view, job, NULL);
    session_reply(session, QUEUE__REPLY__REPLY_JOB, &view.job.base, fd);
    free(view.job.reason);
    if (fd >= 0)
        close(fd);
    return true;
}

static bool reply_done(struct session *session, uint64_t count)
{
    Queue__Done done = QUEUE__DONE__INIT;

    done.count = count;
    session_reply(session, QUEUE__REPLY__REPLY_DONE, &done.base, -1);
    return true;
}

/* Replies once all changes so far are on disk: with the job, or without one with the count. */
static bool await_commit(struct session *session, const struct job *job, uint64_t count)
{
    session->awaits = AWAITS_COMMIT;
    session->commit = journal_next_commit(session->owner->queue);
    session->id = job ? job->record->id : 0;
    session->count = count;
    return true;
}

static bool submit(struct session *session, const void *message, struct error *error)
{
    int fd;

    return submission_begin(session, message, &fd, error) &&
           reply_with_job(session, session->submission, fd);
}

static bool commit(struct session *session, const void *message, struct error *error)
{
    (void)message;
    if (!session->submission)
        return error_set(error, GPUTASK_PROTOCOL, "there is no submission to commit");
    if (!submission_check(session->submission, error))
        return false;
    journal_note(session->submission);
    return await_commit(session, session->submission, 0);
}

static bool watch(struct session *session, const void *message, struct error *error)
{
    const Queue__Watch *request = message;
    struct job *job = session_find(session, request->id, error);

    if (!job)
        return false;
    inspect_monitor(job);

    uint64_t outer = request->will_wait && job_is_pending(job) && job->owner == session->owner
                         ? job_blocked_by_waiter(job, session->pid)
                         : 0;
    if (outer)
        return error_set(error, GPUTASK_LIMIT,
                         "this wait runs inside job %" PRIu64
                         ", which holds the memory or the turn "
                         "that job %" PRIu64 " needs; wait outside it, or use `gputask run`",
                         outer, request->id);
    session->awaits = AWAITS_CHANGE;
    session->id = request->id;
    session->state = request->state;
    session->watch_ms = request->patience_ms;
    return true;
}

static bool open_file(struct session *session, const void *message, struct error *error)
{
    const Queue__Open *request = message;
    const struct job *job = session_find(session, request->id, error);

    if (!job)
        return false;

    enum spool_file file = request->log ? SPOOL_LOG : SPOOL_RESULT;
    if (request->input_until_end && !job_has_ended(job) && job->owner == session->owner)
        file = SPOOL_INPUT;
    if (file == SPOOL_RESULT && !(job_has_ended(job) && job_files(job) & SPOOL_BIT(file)))
        return error_set(error, GPUTASK_NOT_FOUND, "job %" PRIu64 " has no result", request->id);

    int fd = spool_open(session->owner->queue->store.spool, request->id, file, error);
    return fd >= 0 && reply_with_job(session, job, fd);
}

/* Starts the job's retention. A fetch by an administrator who is not its owner does not count. */
static bool fetched(struct session *session, const void *message, struct error *error)
{
    const Queue__Open *request = message;
    struct job *job = session_find(session, request->id, error);

    if (!job || !job_has_ended(job) || job->owner != session->owner)
        return job && reply_done(session, 0);
    if (request->only_files) {
        job->record->files_are_written = true;
        journal_note(job);
    } else {
        retention_note_fetch(job, request->log);
    }
    return reply_done(session, 0);
}

static bool may_select(const struct session *session, const Queue__Selection *selection,
                       struct error *error)
{
    for (size_t i = 0; i < selection->n_ids; i++) {
        const struct job *job = session_find(session, selection->ids[i], error);

        if (!job)
            return false;
        if (selection->check_uid && job->record->uid != selection->uid)
            return error_set(error, GPUTASK_NOT_FOUND, "--user: job %" PRIu64 " belongs to %s",
                             selection->ids[i], job->owner->user->name);
    }
    return session->is_admin ||
           (!selection->everyone && selection->uid == session->owner->user->uid) ||
           error_set(error, GPUTASK_DENIED,
                     "only an administrator may see or end the work of other users");
}

static bool is_of_user(const struct job *job, void *selection)
{
    const Queue__Selection *users = selection;

    return job->is_listed && (users->everyone || job->record->uid == users->uid);
}

static bool list(struct session *session, const void *message, struct error *error)
{
    const Queue__Selection *selection = message;
    const struct queue *queue = session->owner->queue;
    VECTOR(Queue__Job *) page = {0};
    Queue__Jobs reply = QUEUE__JOBS__INIT;
    const struct job *last = NULL;
    size_t bytes = 0;

    if (!may_select(session, selection, error))
        return false;
    for (size_t i = job_index(queue, selection->above + 1);
         i < queue->jobs.count && bytes < PAGE_BYTES; i++) {
        const struct job *job = queue->jobs.items[i];

        if (!is_of_user(job, (void *)selection))
            continue;

        struct view *view = must(malloc(sizeof *view));
        view_init(view, job,
                  last && jobs_are_alike(job, last) ? page.items[page.count - 1]->reason : NULL);
        last = job;
        view->spec.n_after = view->spec.n_sources = 0;
        bytes += queue__job__get_packed_size(&view->job);
        VECTOR_PUSH(&page, &view->job);
    }
    reply.n_jobs = page.count;
    reply.jobs = page.items;
    session_reply(session, QUEUE__REPLY__REPLY_JOBS, &reply.base, -1);
    for (size_t i = 0; i < page.count; i++) {
        free(page.items[i]->reason);
        free(CONTAINER_OF(page.items[i], struct view, job));
    }
    free(page.items);
    return true;
}

static void name_canceller(const struct session *session, struct error *reason)
{
    error_set(reason, GPUTASK_CANCELLED, "cancelled by %s", session->owner->user->name);
}

static bool disconnect(struct session *session, const void *message, struct error *error)
{
    const struct user *user = session->is_admin ? NULL : session->owner->user;
    pid_t pid = (pid_t)((const Queue__Client *)message)->pid;
    struct error reason;

    name_canceller(session, &reason);
    if (workers_end_client(session->owner->queue->pool, user, pid, &reason))
        return reply_done(session, 1);
    return error_set(error, GPUTASK_NOT_FOUND, "process %d is not a client%s", pid,
                     user ? " of yours" : "");
}

static bool cancel(struct session *session, const void *message, struct error *error)
{
    const Queue__Selection *selection = message;
    struct queue *queue = session->owner->queue;
    size_t total = selection->n_ids ? selection->n_ids : queue->jobs.count;
    uint64_t count = 0;
    struct error reason;

    if (!may_select(session, selection, error))
        return false;
    name_canceller(session, &reason);

    /* Go backwards, so that each job is cancelled by this request and not through its `after`. */
    for (size_t i = total; i-- > 0;) {
        struct job *job =
            selection->n_ids ? job_find(queue, selection->ids[i]) : queue->jobs.items[i];

        if (!job_has_ended(job) && (selection->n_ids || is_of_user(job, (void *)selection))) {
            job_stop(job, reason.status, reason.text);
            count++;
        }
    }

    const struct user *user = users_find(&queue->server->users, selection->uid);
    if (selection->n_ids == 0 && user)
        workers_end(queue->pool, user, NULL, &reason);
    return await_commit(session, NULL, count);
}

static bool forget(struct session *session, const void *message, struct error *error)
{
    const Queue__Selection *selection = message;
    struct queue *queue = session->owner->queue;
    uint64_t count = 0;

    if (!may_select(session, selection, error))
        return false;
    if (selection->n_ids == 0)
        return await_commit(session, NULL, jobs_forget_if(queue, is_of_user, (void *)selection));
    for (size_t i = 0; i < selection->n_ids; i++)
        if (!job_has_ended(job_find(queue, selection->ids[i])))
            return error_set(error, GPUTASK_INVALID,
                             "job %" PRIu64 " has not ended; cancel it first", selection->ids[i]);
    for (size_t i = 0; i < selection->n_ids; i++)
        if (!sources_allow_deleting(job_find(queue, selection->ids[i]), error))
            return false;
    for (size_t i = 0; i < selection->n_ids; i++) {
        struct job *job = job_find(queue, selection->ids[i]);

        if (job) {
            job_forget(job);
            count++;
        }
    }
    return await_commit(session, NULL, count);
}

/* Not even an administrator may attach or finish another user's command. */
static struct job *find_own_command(struct session *session, uint64_t id, struct error *error)
{
    struct job *job = session_find(session, id, error);

    if (!job || (job->owner == session->owner && job_is_command(job)))
        return job;
    error_set(error, GPUTASK_DENIED, "job %" PRIu64 " is not a command of yours", id);
    return NULL;
}

/* A monitor may outlive its queue, and a new queue gives the same id to another job. */
static bool refuse_old_monitor(const struct job *job, struct error *error)
{
    return error_set(error, GPUTASK_DENIED, "job %" PRIu64 " is now another command",
                     job->record->id);
}

static bool attach(struct session *session, const void *message, struct error *error)
{
    struct job *job = find_own_command(session, ((const Queue__Watch *)message)->id, error);

    if (job && process_is_stranger(session->pid, job->record->keeper))
        return refuse_old_monitor(job, error);
    return job && command_attach(job, session->pid, error) && await_commit(session, job, 0);
}

static bool finish(struct session *session, const void *message, struct error *error)
{
    const Queue__Finish *request = message;
    struct job *job = find_own_command(session, request->id, error);

    if (!job)
        return false;
    if (!request->outcome)
        return error_set(error, GPUTASK_PROTOCOL, "the outcome is missing");
    if (job->record->keeper->pid != (uint32_t)session->pid)
        return refuse_old_monitor(job, error);
    command_finish(job, request->outcome);
    return await_commit(session, job, 0);
}

static bool is_monitor(const struct session *session, const struct job *job)
{
    const Queue__Process *monitor = job->record->keeper;

    return job->owner == session->owner && monitor && monitor->pid == (uint32_t)session->pid;
}

static bool supply(struct session *session, const void *message, struct error *error)
{
    const Queue__Supply *request = message;
    struct job *job = session_find(session, request->id, error);

    if (!job)
        return false;
    if (!is_monitor(session, job))
        return error_set(error, GPUTASK_DENIED, "job %" PRIu64 " takes no input from this process",
                         request->id);

    int fd = late_input_take(job, request);
    return fd >= 0 ? reply_with_job(session, job, fd) : await_commit(session, job, 0);
}

static bool drain(struct session *session, const void *message, struct error *error)
{
    if (!session->is_admin)
        return error_set(error, GPUTASK_DENIED, "only an administrator may drain or resume");
    session->done = drain_apply(session->owner->queue, message, error);
    return session->done && await_commit(session, NULL, 0);
}

static bool rescue(struct session *session, const void *message, struct error *error)
{
    (void)message, (void)error;
    session->is_rescuing = true;
    return reply_done(session, 0);
}

static const struct handler {
    const ProtobufCMessageDescriptor *descriptor;
    bool (*take)(struct session *session, const void *message, struct error *error);
    enum { IGNORES_STORE, READS_STORE, MAKES_STORE } store;
} handlers[] = {
    [QUEUE__REQUEST__REQUEST_SUBMIT] = {&queue__spec__descriptor, submit, MAKES_STORE},
    [QUEUE__REQUEST__REQUEST_COMMIT] = {&wire__empty__descriptor, commit, READS_STORE},
    [QUEUE__REQUEST__REQUEST_WATCH] = {&queue__watch__descriptor, watch, READS_STORE},
    [QUEUE__REQUEST__REQUEST_OPEN] = {&queue__open__descriptor, open_file, READS_STORE},
    [QUEUE__REQUEST__REQUEST_LIST] = {&queue__selection__descriptor, list, READS_STORE},
    [QUEUE__REQUEST__REQUEST_CANCEL] = {&queue__selection__descriptor, cancel, READS_STORE},
    [QUEUE__REQUEST__REQUEST_FORGET] = {&queue__selection__descriptor, forget, READS_STORE},
    [QUEUE__REQUEST__REQUEST_ATTACH] = {&queue__watch__descriptor, attach, READS_STORE},
    [QUEUE__REQUEST__REQUEST_FINISH] = {&queue__finish__descriptor, finish, READS_STORE},
    [QUEUE__REQUEST__REQUEST_DRAIN] = {&queue__drain__descriptor, drain, MAKES_STORE},
    [QUEUE__REQUEST__REQUEST_DISMISS] = {&queue__client__descriptor, disconnect, IGNORES_STORE},
    [QUEUE__REQUEST__REQUEST_RESCUE] = {&wire__empty__descriptor, rescue, IGNORES_STORE},
    [QUEUE__REQUEST__REQUEST_FETCHED] = {&queue__open__descriptor, fetched, READS_STORE},
    [QUEUE__REQUEST__REQUEST_SUPPLY] = {&queue__supply__descriptor, supply, READS_STORE},
};

static bool dispatch(struct session *session, uint32_t type, const unsigned char *payload,
                     size_t size, struct arena *arena, struct error *error)
{
    if (type >= COUNT_OF(handlers) || !handlers[type].take)
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "gputaskd %s does not know this request: upgrade and restart it",
                         GPUTASK_VERSION);

    const struct handler *handler = &handlers[type];
    const void *message = arena_unpack(arena, handler->descriptor, payload, size);
    if (!message && arena->starved)
        return error_set(error, GPUTASK_NO_MEMORY, "the daemon is out of host memory");
    if (!message)
        return error_set(error, GPUTASK_PROTOCOL, "the request is malformed");
    return (handler->store == IGNORES_STORE ||
            recovery_open(session->owner->queue, handler->store == MAKES_STORE, error)) &&
           handler->take(session, message, error);
}

void requests_take(struct session *session, uint32_t type, const unsigned char *payload,
                   size_t size)
{
    struct arena arena = {0};
    struct error error;

    if (dispatch(session, type, payload, size, &arena, &error))
        requests_review(session);
    else
        session_refuse(session, &error);
    arena_free(&arena);
}

static void conclude_commit(struct session *session)
{
    struct queue *queue = session->owner->queue;
    const struct job *submission = session->submission;
    struct error error;

    if (submission && submission->record->id == session->id && !submission_end(session, &error)) {
        session_refuse(session, &error);
        return;
    }

    const struct job *job = session->id ? session_find(session, session->id, &error) : NULL;
    if (queue->journal.is_failing)
        session_refuse(session, &queue->failure);
    else if (session->done)
        session_reply(session, QUEUE__REPLY__REPLY_DONE, &session->done->base, -1);
    else if (!session->id)
        reply_done(session, session->count);
    else if (job)
        reply_with_job(session, job, -1);
    else
        session_refuse(session, &error);
}

void requests_review(struct session *session)
{
    const struct journal *journal = &session->owner->queue->journal;
    struct error error;

    if (session->awaits == AWAITS_COMMIT && journal->ended >= session->commit)
        conclude_commit(session);
    if (session->awaits != AWAITS_CHANGE)
        return;

    /* Wait for the commit, unless the disk is failing, so that the reply survives a crash. */
    const struct job *job = session_find(session, session->id, &error);
    if (!job)
        session_refuse(session, &error);
    else if ((job->record->state != session->state ||
              (late_input_is_due(job) && is_monitor(session, job))) &&
             (journal_has_stored(job) || journal->is_failing))
        reply_with_job(session, job, -1);
}
