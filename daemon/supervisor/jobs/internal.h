/* What the files of jobs/ offer each other. They stand on spool.c, store.c and table.c, and each
 * calls only those that are listed before it. describe.c and queue.c come last. */
#ifndef SUPERVISOR_JOBS_INTERNAL_H
#define SUPERVISOR_JOBS_INTERNAL_H

#include "daemon/supervisor/jobs/spool.h"
#include "daemon/supervisor/jobs/table.h"

/* requirements.c */

/* The bytes that the job would reserve on the device. */
uint64_t job_bytes_on(const struct job *job, const struct device *device);
/* The same plus the context of a job file's worker, but never past the user's limit. */
uint64_t job_footprint_on(const struct job *job, const struct device *device);
/* A reservation of `bytes`, plus the context if a job file gets a worker of its own. */
struct reservation job_reservation(const struct job *job, struct device *device, uint64_t bytes);
/* Whether it could run there if the device were free. */
bool job_can_use(const struct job *job, const struct device *device);
/* Whether there are enough devices that it can use. */
bool job_is_feasible(const struct job *job, struct error *error);
/* `waiter` is a process of the job's user that will wait for the job. If that process is part of
 * another job that must end before this one can start, returns that job's id. Otherwise 0. */
uint64_t job_blocked_by_waiter(const struct job *job, pid_t waiter);
/* Whether two ready jobs ask for the same, and so wait for the same reason, as in a sweep. */
bool jobs_are_alike(const struct job *a, const struct job *b);
/* Whether it has a reservation on the device. */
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

/* Brings `usage_s` up to date. Call it before `running` changes. */
void fairness_update_usage(struct owner *owner);
/* Sorts the owners by running jobs, then by recent use, each divided by their weight. */
void fairness_sort(struct queue *queue);

/* Whether the job would fit if all running jobs ended. If not, keeping room for it could block the
 * others for ever. Sets `devices` to the best ones for it. */
bool fairness_can_ever_fit(const struct job *job, struct device **devices);
/* Records that another job has started while this one did not fit. */
void fairness_overtake(struct job *job);
/* Stops keeping room for starved jobs that can no longer ever fit. */
void fairness_review(struct queue *queue);
/* The starved job whose room this one would take by starting there, or NULL. */
const struct job *fairness_blocking_job(const struct job *job, const struct device *device);

/* journal.c */

/* Marks the job to be written. If it is freed before the commit, it is deleted instead. */
void journal_note(struct job *job);
void journal_note_drained(struct queue *queue);

/* The number of the commit after which all changes so far are on disk. */
uint64_t journal_next_commit(const struct queue *queue);
/* Whether the job is on disk as it is now. */
bool journal_has_stored(const struct job *job);
/* Whether a commit is under way or needed. */
bool journal_is_busy(const struct queue *queue);

/* Begins a commit if one is due. One that fails is tried again. */
void journal_flush(struct queue *queue);
void journal_free(struct journal *journal);

/* quota.c */

/* The user's spool limit in bytes. A percentage of the disk gives 0 until the queue is open. */
uint64_t quota_of(const struct queue *queue, const struct user *user);
/* Whether the quota and the disk have room for a new job's input. */
bool quota_admits(const struct job *job, struct error *error);
/* Measures a running job's files. Past the quota, a large log is shortened, which is better than
 * ending the job. A result cannot be shortened, so with one this fails. */
bool quota_apply(struct job *job, uint64_t input_size, struct error *error);

/* retention.c */

/* Call this for each job that ends, or had ended before a restart. */
void retention_add(struct job *job);
/* Records that an ended job's owner has fetched its log, or else its result. */
void retention_note_fetch(struct job *job, bool log);
/* The time until the next job is due for deletion, or UINT64_MAX if none is. */
uint64_t retention_next_ms(const struct queue *queue);
/* Deletes the jobs that are due. */
void retention_apply(struct queue *queue);
/* Deletes and frees each job that has ended and for which `test` is true. Returns how many. */
size_t jobs_forget_if(struct queue *queue, bool (*test)(const struct job *job, void *context),
                      void *context);
/* Deletes and frees one job that has ended, or was never listed. */
void job_forget(struct job *job);

/* sources.c */

/* Keep a job's sources from when it is listed until it ends. */
void sources_retain(const struct job *job);
void sources_release(const struct job *job);
/* Fails, naming a reader, if a job that has not ended needs this one's result. */
bool sources_allow_deleting(const struct job *job, struct error *error);

/* job_state.c */

/* Lists a job that is on disk, whether it is new or from before a restart. */
void job_register(struct job *job);
/* Marks it as running, and reserves `bytes` on each of its devices. */
void job_start(struct job *job, struct device *const *devices, uint64_t bytes);
/* Undoes job_start() for a job that has not run anything. */
void job_requeue(struct job *job);
/* Releases its reservations, which may happen before it ends. */
void job_release_memory(struct job *job);

/* Ends a job that has no processes. If it was being stopped, that reason is kept and this one is
 * ignored. The jobs that wait for it become ready, or are cancelled. */
void job_end(struct job *job, const Queue__Outcome *outcome);
void job_fail(struct job *job, gputask_status status, const char *message);
/* Both end the job now if it has no processes, and otherwise send those SIGTERM. */
void job_terminate(struct job *job, const Queue__Outcome *outcome);
void job_stop(struct job *job, gputask_status status, const char *message);
/* Ends a job that was told to stop, but whose processes cannot be killed. */
void job_abandon(struct job *job, const char *why);

/* Call this when a pending job's late input has been written. */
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
/* Ends a pending job whose exec monitor has gone. Returns false if the job has ended. */
bool inspect_monitor(struct job *job);

/* Records that process `pid` is about to run the job's command. */
bool command_attach(struct job *job, pid_t pid, struct error *error);
/* The monitor has seen the command exit. The job ends once its other processes have too. */
void command_finish(struct job *job, const Queue__Outcome *outcome);

/* Ends the jobs whose processes did not survive the previous daemon. */
void inspect_after_restart(struct queue *queue);

/* admission.c */

/* Starts every job that may start, if anything has changed since the last call. */
void admission_review(struct queue *queue);
/* Sets the text to the reason why a pending job has not started. */
void admission_explain(const struct job *job, struct error *reason);

/* holders.c */

/* The list owns its strings. */
typedef VECTOR(char *) holder_list;

/* Adds the device's jobs, clients and named buffers, up to a limit. Returns whether it is in
 * use. */
bool holders_add(holder_list *list, const struct device *device);

/* drain.c */

/* Applies a row of the store's `drained` table. */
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
    struct job *submission; /* Not listed yet. It is deleted if the session ends. */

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

/* How many sessions one user may have. */
uint64_t sessions_limit(void);

/* A listed job that the session may see and end, or NULL. */
struct job *session_find(const struct session *session, uint64_t id, struct error *error);

/* Each request gets one of these two, now or later. The caller keeps `fd`, which may be -1. */
void session_reply(struct session *session, uint32_t type, const ProtobufCMessage *message, int fd);
void session_refuse(struct session *session, const struct error *reason);

/* submission.c */

/* Makes the session's submission from a copy of the spec. Sets `fd` to the file for the client to
 * fill, or to -1 if there is none. */
bool submission_begin(struct session *session, const Queue__Spec *spec, int *fd,
                      struct error *error);
/* Whether the client has written all of the job's input. */
bool submission_check(const struct job *job, struct error *error);
/* After its commit: lists the job, or deletes it. */
bool submission_end(struct session *session, struct error *error);

/* late_input.c */

/* Whether the job waits for nothing but its input. */
bool late_input_is_due(const struct job *job);
/* Handles a SUPPLY request. Returns the file to fill, or -1. Any error fails the job. */
int late_input_take(struct job *job, const Queue__Supply *request);

/* requests.c */

/* Handles a request: replies, or sets what the session awaits. */
void requests_take(struct session *session, uint32_t type, const unsigned char *payload,
                   size_t size);
/* Replies if what the session awaits has come. */
void requests_review(struct session *session);

/* session_io.c */

/* Sends the replies that are due after a commit. */
void sessions_review(struct queue *queue);
void sessions_close(struct queue *queue);

#endif
