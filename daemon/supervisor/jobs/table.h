/* The jobs and their owners in memory. Every job is here, so no request waits for a disk read. */
#ifndef SUPERVISOR_JOBS_TABLE_H
#define SUPERVISOR_JOBS_TABLE_H

#include "daemon/supervisor/jobs/jobs.h"
#include "daemon/supervisor/jobs/store.h"
#include "proto/process.h"

struct job {
    Queue__Job *record; /* What is stored. It owns its parts, as an unpacked message does. */
    struct owner *owner;
    bool is_listed;    /* Its submission is complete. Until then only the submitter knows of it. */
    size_t heap_bytes; /* Its part of `owner->heap_bytes`. */
    bool is_dirty;     /* It has changed since the journal last took it. */
    uint64_t commit;   /* The number of the commit that stores its latest change. */
    bool log_is_over;  /* Its log is past the quota, and the journal will shorten it. */
    bool has_output;   /* It has ended, and its log is not empty. */
    size_t readers;    /* Jobs that have not ended, and have it among their sources. */
    struct job **list; /* The owner's `ready`, the queue's `running`, or NULL. */
    struct job *prev, *next;

    /* While it is pending. */
    size_t unmet;                /* How many of its `after` have not ended. */
    VECTOR(uint64_t) dependents; /* The ids of jobs that wait for it. */
    unsigned overtaken;          /* How many jobs started while it did not fit. */

    /* While it runs. */
    uint64_t start_order; /* From `queue->last_order`. */
    VECTOR(struct reservation) reservations;
    struct child *runner;
    int outcome_file;     /* While there is a runner. */
    struct family family; /* A command's processes. */
    uint64_t kill_at_ms;  /* When SIGKILL follows SIGTERM, in the loop's time. Or 0. */
};

/* A pause in starting an owner's job files, after a start has failed: see runner.c. */
struct backoff {
    struct error reason;
    uint64_t pause_ms; /* The last one, or 0 if a job has begun since. */
    uint64_t until_ms;
};

/* A user who has used the queue. */
struct owner {
    struct queue *queue;
    struct user *user;
    struct job *ready; /* Pending, and waiting for no other job. */
    uint64_t unlisted, pending, running, waiting_commands, sessions;
    uint64_t spool_bytes;
    size_t heap_bytes;                  /* Of their jobs in the supervisor's memory. */
    uint64_t completed, failed, job_ms; /* Since the daemon started. */

    double usage_s; /* Recent seconds of running jobs. */
    uint64_t usage_at_ms;
    uint64_t denied_until_ms;
    struct backoff backoff;
    /* Their starved job, if any, and the devices where room is kept for it: see fairness.c. */
    struct job *starved;
    uint64_t starved_since; /* From `queue->last_order`. */
    struct device *starved_on[QUEUE__LIMIT__LIMIT_GPUS];
};

/* Changes on their way to the store. */
struct journal {
    VECTOR(uint64_t) dirty; /* Jobs to write, or to delete if they are gone by then. */
    bool drained_is_dirty;
    struct store_batch batch;
    uv_work_t work;
    uint64_t begun, ended; /* Counts of commits. While they differ, another thread has the store. */
    bool batch_is_stored;
    struct error batch_failure;
    bool is_failing; /* The last commit failed. */
    uint64_t retry_at_ms;
    void (*on_commit)(struct queue *queue); /* Called after each commit, even one that failed. */
};

struct queue {
    struct server *server;
    struct worker_pool *pool;
    char *folder;
    struct store store;
    bool is_open;
    struct error failure; /* Why it is not open, or why the journal is failing; or "". */
    struct journal journal;

    VECTOR(struct job *) jobs; /* By id. */
    uint64_t last_id;
    VECTOR(struct owner *) owners;
    struct job *running;
    VECTOR(uint64_t) monitored; /* Jobs with a monitor that were pending when last seen. */
    size_t next_monitored;
    uint64_t last_order; /* Counts up when a job starts or starves, to order those events. */
    uint64_t oldest_retention_ms; /* No job's retention began before this; or UINT64_MAX. */

    struct session *sessions;
    bool may_admit; /* Something has happened that could let a job start. */
    uv_timer_t tick;
};

uint64_t loop_ms(const struct queue *queue);

struct owner *owner_get(struct queue *queue, struct user *user);

/* Takes the record, whose id is above all others. */
struct job *job_add(struct owner *owner, Queue__Job *record);
/* The index in `jobs` of the first with at least this id. */
size_t job_index(const struct queue *queue, uint64_t id);
/* NULL if there is none. */
struct job *job_find(const struct queue *queue, uint64_t id);
/* The caller removes it from `queue->jobs`. */
void job_free(struct job *job);
/* Takes the job out of its list, and appends it to `list` unless that is NULL. */
void job_move(struct job *job, struct job **list);
/* Inserts a job that is in no list into its owner's `ready`, in order of id. */
void job_put_back(struct job *job);
/* Sets what its files count against the quota, and measures its record anew. */
void job_charge(struct job *job, uint64_t spool_bytes);

static inline bool job_is_command(const struct job *job)
{
    return job->record->spec->kind != QUEUE__KIND__KIND_FILE;
}

static inline bool job_has_monitor(const struct job *job)
{
    return job_is_command(job) || job->record->spec->awaits_input;
}

static inline bool job_is_pending(const struct job *job)
{
    return job->record->state == QUEUE__STATE__STATE_PENDING;
}

static inline bool job_is_running(const struct job *job)
{
    return job->record->state == QUEUE__STATE__STATE_RUNNING;
}

static inline bool job_has_ended(const struct job *job)
{
    return job->record->state > QUEUE__STATE__STATE_RUNNING;
}

/* The SPOOL_BIT of each file that it still needs. */
unsigned job_files(const struct job *job);
/* False for a job file while its owner backs off. */
bool job_may_retry(const struct job *job, struct error *why);

#endif
