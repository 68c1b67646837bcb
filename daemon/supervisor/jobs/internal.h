/* What the files of jobs/ offer each other. They stand on spool.c, store.c and table.c, and each
 * calls only those that are listed before it. describe.c and queue.c come last. */
#ifndef SUPERVISOR_JOBS_INTERNAL_H
#define SUPERVISOR_JOBS_INTERNAL_H

#include "daemon/supervisor/jobs/spool.h"
#include "daemon/supervisor/jobs/table.h"

/* requirements.c */

/* What it would reserve there. */
uint64_t job_bytes_on(const struct job *job, const struct device *device);
/* The same, with the context that a job file's worker may add. As in the ledger, that never takes
 * it past its user's limit. */
uint64_t job_footprint_on(const struct job *job, const struct device *device);
/* What sets those bytes aside, with the context of a job file that gets a worker of its own. */
struct reservation job_reservation(const struct job *job, struct device *device, uint64_t bytes);
/* Whether it could run there if the device were free. */
bool job_can_use(const struct job *job, const struct device *device);
/* Whether enough devices suit it. */
bool job_is_feasible(const struct job *job, struct error *error);
/* For a process of the job's user that will wait for it: the id of the job that this process
 * belongs to, if it can only start once that has ended. Otherwise 0. */
uint64_t job_blocked_by_waiter(const struct job *job, pid_t waiter);
/* Whether two ready jobs fit alike, and wait for the same reason, as those of a sweep do. */
bool jobs_are_alike(const struct job *a, const struct job *b);
/* Whether it holds a reservation there. */
bool job_runs_on(const struct job *job, const struct device *device);

/* Keeps the least busy of the devices that it is offered, as many as the job needs. */
struct choice {
    const struct job *job;
    struct device **devices;
    size_t count;
};

void choice_offer(struct choice *choice, struct device *device);
bool choice_is_complete(const struct choice *choice);

/* fairness.c */

/* Brings `served` up to date. Call it before `running` changes. */
void fairness_update_usage(struct owner *owner);
/* Sorts the owners: fewest running jobs for their weight first, then least served for it. */
void fairness_sort(struct queue *queue);

/* Whether the end of running jobs would be enough to let this one start. If it would not, keeping
 * room for it could hold up the others for ever. Sets `devices` to the best for it. */
bool fairness_can_ever_fit(const struct job *job, struct device **devices);
/* Counts a start that goes past the job. */
void fairness_overtake(struct job *job);
/* Stops keeping room for jobs that have lost hope. */
void fairness_review(struct queue *queue);
/* A job that would be delayed beyond its due if this one started there, or NULL. */
const struct job *fairness_blocking_job(const struct job *job, const struct device *device);

/* journal.c */

/* The job has changed, or is about to be freed and so to be deleted. */
void journal_note(struct job *job);
void journal_note_drained(struct queue *queue);

/* The commit that will have taken all changes so far. */
uint64_t journal_next_commit(const struct queue *queue);
/* Whether the job is on disk as it is now. */
bool journal_has_stored(const struct job *job);
/* Whether a commit is under way or needed. */
bool journal_is_busy(const struct queue *queue);

/* Begins a commit if one is due. One that fails is tried again. */
void journal_flush(struct queue *queue);
void journal_free(struct journal *journal);

/* quota.c */

/* In bytes. A percentage of the disk is 0 until the queue is open. */
uint64_t quota_of(const struct queue *queue, const struct user *user);
/* Whether the quota and the disk have room for a new job's input. */
bool quota_admits(const struct job *job, struct error *error);
/* Measures the files of a running job. Past the quota, a large log is cleared, since that costs
 * less than ending the job. A result cannot be, so then this fails. */
bool quota_apply(struct job *job, uint64_t input_size, struct error *error);

/* retention.c */

/* For each job that ends, or had ended before a restart. */
void retention_add(struct job *job);
/* The owner of a job that has ended has fetched its log, or else its result. */
void retention_note_fetch(struct job *job, bool log);
/* How long no job is due. UINT64_MAX if none ever is, as things stand. */
uint64_t retention_next_ms(const struct queue *queue);
/* Deletes the jobs that are due. */
void retention_apply(struct queue *queue);
/* Deletes and frees each job that has ended and for which `test` is true. Returns how many. */
size_t jobs_forget_if(struct queue *queue, bool (*test)(const struct job *job, void *context),
                      void *context);
/* The same for one that has ended, or was never listed. */
void job_forget(struct job *job);

/* sources.c */

/* For a job that has not ended, when it is listed; and when it ends. */
void sources_retain(const struct job *job);
void sources_release(const struct job *job);
/* Fails, naming a reader, if a job that has not ended needs this one's result. */
bool sources_allow_deleting(const struct job *job, struct error *error);

/* job_state.c */

/* Makes a job known that is on disk, be it new or from before a restart. */
void job_register(struct job *job);
/* Sets `bytes` aside on as many devices as the job asks for. */
void job_start(struct job *job, struct device *const *devices, uint64_t bytes);
/* Takes back a start that has run nothing. */
void job_requeue(struct job *job);
/* Gives its memory back before it ends. */
void job_release_memory(struct job *job);

/* Ends a job that has no process left, or none yet. If it was being stopped, that reason counts in
 * place of this one. The jobs that wait for it become ready, or are cancelled. */
void job_end(struct job *job, const Queue__Outcome *outcome);
void job_fail(struct job *job, gputask_status status, const char *message);
/* Ends a job now if it can, and else asks its processes to end. */
void job_terminate(struct job *job, const Queue__Outcome *outcome);
void job_stop(struct job *job, gputask_status status, const char *message);
/* Ends a job that was told to stop and cannot be made to. */
void job_abandon(struct job *job, const char *why);

/* A pending job that awaited its input has it now. */
void job_input_arrived(struct job *job);

/* runner.c */

bool runner_exists(struct error *error);
/* Ends a job whose runner has gone with the daemon. */
void runner_mark_lost(struct job *job);

/* Starts the runner of each job file whose start is on disk. */
void runners_launch(struct queue *queue);
bool runners_live(const struct queue *queue);
void runners_kill(struct queue *queue);

/* inspect.c */

/* For each tick: finds processes that have gone, and applies time limits and the spool quota. */
void inspect_jobs(struct queue *queue);
/* False, and the job has ended, if it is a pending command whose keeper has gone. */
bool inspect_monitor(struct job *job);

/* The job is a command, which `pid` is about to become. */
bool command_attach(struct job *job, pid_t pid, struct error *error);
/* The keeper has seen the command end. The job ends once what it has left running has too. */
void command_finish(struct job *job, const Queue__Outcome *outcome);

/* After a restart: runners have gone with the old daemon, and commands may have. */
void inspect_after_restart(struct queue *queue);

/* admission.c */

/* Starts all that may start, if anything has happened since the last time. */
void admission_review(struct queue *queue);
/* Sets the text to the reason why a pending job has not started. */
void admission_explain(const struct job *job, struct error *reason);

/* holders.c */

/* It owns its texts. */
typedef VECTOR(char *) holder_list;

/* Adds the device's jobs, clients and named buffers, until the list is long. Returns whether
 * anything holds the device. */
bool holders_add(holder_list *list, const struct device *device);

/* drain.c */

/* `row` is one of the store's. */
void drain_restore(struct queue *queue, const char *row);
/* Returns the reply, to be freed as an unpacked message, or NULL. */
Queue__Done *drain_apply(struct queue *queue, const Queue__Drain *drain, struct error *error);

/* recovery.c */

/* Does nothing if the store is open, or if there is none and `make` is false: a daemon whose queue
 * is never used leaves no files. A failure is also kept in `queue->failure`. */
bool recovery_open(struct queue *queue, bool make, struct error *error);

/* session.c */

enum awaited { AWAITS_NOTHING, AWAITS_COMMIT, AWAITS_CHANGE };

struct session {
    struct owner *owner;
    pid_t pid;
    bool is_admin;
    bool is_rescuing;
    struct job *submission; /* Not listed yet. It goes with the session. */

    /* What the reply to the current request waits for, and what it will hold. */
    enum awaited awaits;
    uint64_t commit;
    uint64_t id; /* Of a job, or 0 for a DONE with `count`. */
    uint64_t count;
    Queue__Done *done;  /* If not NULL, it is sent in place of `count`. */
    Queue__State state; /* AWAITS_CHANGE ends when the job leaves this state, */
    uint64_t watch_ms;  /* or after this long. */

    struct channel channel;
    bool is_broken;
    uv_poll_t poll;
    uv_timer_t timer;
    struct session *prev, *next;
};

/* How many one user may have. */
uint64_t sessions_limit(void);

/* A listed job that the session may see and end, or NULL. */
struct job *session_find(const struct session *session, uint64_t id, struct error *error);

/* Each request gets one of these, at once or later. `fd` is lent, or -1. */
void session_reply(struct session *session, uint32_t type, const ProtobufCMessage *message, int fd);
void session_refuse(struct session *session, const struct error *reason);

/* submission.c */

/* Makes the session's submission from a copy of the spec. Sets `fd` to the file for the client to
 * fill, or to -1 if there is none. */
bool submission_begin(struct session *session, const Queue__Spec *spec, int *fd,
                      struct error *error);
/* Whether the client has sent all of it. */
bool submission_check(const struct job *job, struct error *error);
/* After its commit: lists the job, or deletes it. */
bool submission_end(struct session *session, struct error *error);

/* late_input.c */

/* Whether it waits for nothing but its input. */
bool late_input_is_due(const struct job *job);
/* Takes one of the keeper's requests. Returns the file to fill, or -1. What cannot be granted fails
 * the job. */
int late_input_take(struct job *job, const Queue__Supply *request);

/* requests.c */

/* Replies, or sets what the session awaits. */
void requests_take(struct session *session, uint32_t type, const unsigned char *payload,
                   size_t size);
/* Replies if what the session awaits has come. */
void requests_review(struct session *session);

/* session_io.c */

/* Sends the replies that are due after a commit. */
void sessions_review(struct queue *queue);
void sessions_close(struct queue *queue);

#endif
