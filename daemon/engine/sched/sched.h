/* Decides what goes to the device next, and sees it through.
 *
 * A client's tasks are *admitted* to the queues of their buffers. A task that has been granted them
 * all is *ready*. In its *turn* a client takes its ready tasks in order. Each gets memory, adds its
 * steps to one *submission*, and lets go of its buffers, since from then on the device keeps the
 * order. When the submission has finished it is *retired*, and its batch may complete.
 *
 * This folder knows the kinds of task only through their rows of `struct task_kind`. */
#ifndef ENGINE_SCHED_H
#define ENGINE_SCHED_H

#include "common/hash.h"
#include "daemon/engine/memory/memory.h"

enum {
    PRIORITIES = GPUTASK_HIGH - GPUTASK_LOW + 1,
    /* A client is full with this many bytes of waiting tasks: if some are ready, and if none is. */
    ROOM_WHILE_READY = 2 << 20,
    ROOM = 16 << 20,
    MAX_SNAPSHOTS = 2,
};

/* ---- Buffers ---- */

/* It lives while it has owners, waiting tasks or work on the device. */
struct buffer {
    /* What every task touches comes first, to share cache lines. */
    struct buffer *bound; /* What a recorded task means by it: itself, except in a plan's run. */
    size_t accesses;      /* Of tasks, waiting or recorded. */
    bool is_gate;         /* A token that stands for a kernel being loaded. */
    struct dep_node node;
    struct storage storage;

    size_t owners;               /* Handles, names and plans. */
    size_t mentions;             /* By finished tasks that submissions keep on record. */
    struct access *acquired_by;  /* The acquisitions that have been granted. */
    struct batch *destroy_batch; /* Waits for it to be freed. */
    struct engine *engine;
    uint64_t serial;
    uint32_t id;
    gputask_layout layout;
};

/* Frees its memory and its record if they are unused. Call it when one of its counts falls to 0. */
void buffer_settle(struct buffer *buffer);

/* ---- Tasks ---- */

enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,     /* The turn's task has its failure. */
    OUTCOME_PARKED,     /* It lacks memory. Nothing was done that cannot be done again. */
    OUTCOME_UNFINISHED, /* It goes on in a later turn. */
    OUTCOME_AWAITING,   /* It goes on when this submission has ended. */
    OUTCOME_SUSPENDED,  /* It goes on when it makes itself ready. */
    OUTCOME_STARVED,    /* It goes on when its client has sent more. */
};

struct ranked {
    uint64_t rank;
    struct task *task;
};

/* Tasks, the highest priority first, and then the oldest. */
typedef VECTOR(struct ranked) task_heap;

struct turn {
    struct engine *engine;
    struct client *client;
    struct submission *submission;
    struct work *work;       /* The submission's. */
    struct segment *segment; /* The device's. */
    struct task *task;     /* The one that has the buffers: for a recorded task, its loop or run. */
    task_heap *aside;      /* With OUTCOME_PARKED: where the task waits, if not among the parked. */
    struct buffer *guard;  /* While passes are launched ahead: what turns their steps off. */
    struct task *absorbed; /* With OUTCOME_DONE: the last task whose work it has done too. */
};

struct report;

/* All but `name` may be NULL. */
struct task_kind {
    const char *name;
    /* Why it cannot run, now that its kernels have loaded; or NULL. */
    struct failure *(*check)(const struct task *task);
    /* Launches it, or as much of it as it can, as the turn's task. */
    enum outcome (*run)(struct turn *turn, const struct task *task);
    /* The same within a loop or a plan. */
    enum outcome (*step)(struct turn *turn, const struct task *task);
    /* For one that is a single step of a graph: adds that, once its buffers are on the device. */
    void (*emit)(struct turn *turn, const struct task *task);
    /* For an `unbound` one: fits it to its kernels, as far as those have loaded. */
    void (*bind)(struct task *task);
    /* Called instead of ready_push() when the submission that it awaited has ended. */
    void (*resume)(struct task *task);
    /* Gives the answers that it still owes when it fails. */
    void (*refuse)(struct task *task);
    bool (*outlasts_cancel)(const struct task *task);
    /* For one that `has_checks`: says what its report means. */
    struct failure *(*explain)(const struct task *task, const struct report *report);
    /* Frees what its payload owns. */
    void (*release)(struct task *task);
};

enum task_state {
    TASK_BLOCKED,  /* Not admitted yet, or behind another task on some buffer. */
    TASK_READY,    /* In its client's heap, or being launched. */
    TASK_PARKED,   /* For want of memory. */
    TASK_ASIDE,    /* In its client's `savers` or `deferred`. */
    TASK_AWAITING, /* The end of a submission. */
    TASK_STARVED,  /* A transfer without its next part. */
    TASK_ACQUIRED, /* An acquisition, until its release. */
};

/* A payload of its kind's follows its accesses. */
struct task {
    struct task *prev, *next; /* In its batch, or its client's `abandoned` or `acquisitions`. */
    const struct task_kind *kind;
    struct client *client;
    struct batch *batch; /* NULL if recorded, or once the batch need not wait for it. */
    struct failure *failure;
    struct cursor *cursor; /* How far it has come, if it takes several steps. */
    const char *name;      /* Of its kernel, routine or kind. */
    char *label;
    const struct task *blamed; /* For the search for deadlock. */
    uint64_t serial;           /* Program order. */
    uint64_t number;           /* Among its client's tasks, for messages. */
    uint64_t charge;           /* Bytes that it keeps alive. */
    uint32_t size;             /* Of this record. */
    uint32_t blockers;         /* Accesses that wait. */
    uint32_t access_count;
    uint16_t kept_by; /* Submissions that keep its record: see checks.c. */
    uint16_t report;  /* The number of its own, or 0. */
    uint8_t state;
    int8_t priority;
    bool cuts;       /* It is the last of its submission. */
    bool alone;      /* Its own end is wanted soon, so no slower work shares its submission. */
    uint8_t counted; /* How many tasks it counts for in the client's statistics. */
    bool unbound;    /* Its accesses may change once its kernels have loaded. */
    bool has_checks; /* It checks subscripts as it runs. */
    bool harmless;   /* It has written nothing yet, so its failure poisons nothing. */
    bool finished;   /* It has let go of its buffers, and only submissions still refer to it. */
    struct access accesses[];
};

/* With `payload` bytes, aligned to 8 and not initialized. If a `gate` is given, the task gets a
 * last access that waits for it. */
struct task *task_create(struct client *client, const struct task_kind *kind, struct buffer *gate,
                         const struct use *uses, size_t use_count, size_t payload);
void task_free(struct task *task);
/* A failure whose text begins by naming the task. */
struct failure *task_failure(const struct task *task, gputask_status status, const char *cause);

static inline void *task_payload(const struct task *task)
{
    return (void *)&task->accesses[task->access_count];
}

static inline const char *task_title(const struct task *task)
{
    return task->label ? task->label : task->name;
}

/* The buffer that an access stands for now. */
static inline struct buffer *task_buffer(const struct task *task, uint32_t access)
{
    return task->accesses[access].buffer->bound;
}

static inline void task_bind(struct task *task)
{
    if (task->unbound)
        task->kind->bind(task);
}

/* Ends a task that has its buffers and is in no heap: launched, or with its failure set. */
void task_finish(struct task *task);
/* Makes a task fail, whatever its state, without its batch waiting for that. */
void task_abandon(struct task *task, struct failure *failure);
/* Lets go of a buffer that was granted, or of a gate that queue_try() has closed. */
void buffer_leave(struct buffer *buffer);
/* For an admitted access whose claim has just become a read. */
void access_weaken(const struct access *access);

/* ---- Batches and clients ---- */

/* The tasks of one submit. */
struct batch {
    struct batch *prev, *next;
    UT_hash_handle hh; /* Once it has a ticket. */
    struct client *client;
    struct task *tasks; /* In program order. */
    size_t references;  /* Its being open, its tasks, its submissions, and buffers to be freed. */
    struct completion completion;
    struct failure *failure;
    uint64_t failure_serial;
};

/* With one reference, which is the caller's. */
struct batch *batch_create(struct client *client);
/* Gives it its ticket, and lets go of the caller's reference. */
void batch_submit(struct batch *batch, uint64_t ticket);
void batch_complete(struct batch *batch);
/* Moves a task from its batch to `list`. Its reference to the batch becomes the caller's. */
struct batch *batch_detach(struct task *task, struct task **list);

static inline struct batch *batch_retain(struct batch *batch)
{
    batch->references++;
    return batch;
}

static inline void batch_release(struct batch *batch)
{
    if (--batch->references == 0)
        batch_complete(batch);
}

struct client {
    struct engine *engine;
    void *owner; /* NULL once dropped, and in the clients that the engine makes for itself. */
    bool paused;
    gputask_priority priority;
    struct client *prev, *next;
    struct client *prev_turn, *next_turn; /* prev_turn is NULL unless it is due a turn. */

    struct batch *batches, *by_ticket, *open;
    struct task *abandoned, *acquisitions; /* Its tasks that are in no batch. */
    struct task *unadmitted;               /* The first such in the open batch. */
    /* Tasks are admitted in groups, so that where segments are cut does not depend on how the
     * socket delivered them. */
    struct {
        size_t size, tasks;
        uint64_t bytes;
    } group;
    uint64_t charge;       /* Of its waiting tasks. */
    uint64_t pending_free; /* Device bytes of destroyed buffers that work still uses. */

    task_heap ready;
    task_heap savers;   /* Ready but for room for a snapshot. */
    task_heap deferred; /* Ready but that another task waits for memory. */
    size_t snapshots;   /* Saved copies in host memory that it has not read yet. */
    bool saving;        /* The newest of those is still being copied. */

    struct pace {
        uint64_t weight, steps; /* On the device. */
        uint64_t window;        /* Steps, while other users want the device. */
    } paces[PRIORITIES];
    struct exec_client exec;
};

void client_init(struct client *client, struct engine *engine, void *owner);
void client_enqueue(struct client *client, struct task *task, struct batch *batch);
/* Admits the tasks that have been enqueued so far. */
void client_flush(struct client *client);
/* Fails the tasks of a ticket, or of all batches for 0. Each keeps its place in the queues, so that
 * it poisons its buffers in program order. */
void client_fail_batches(struct client *client, uint64_t ticket, struct failure *failure);
/* Submits the last batch of a client that has no owner. */
void client_close(struct client *client);
/* Whether it is closed, and nothing of it is left but what client_destroy() frees. */
bool client_is_gone(const struct client *client);
void client_destroy(struct client *client);

static inline bool client_may_save(const struct client *client)
{
    return !client->saving && client->snapshots < MAX_SNAPSHOTS;
}

void ready_push(struct task *task);
/* Makes the next task that was set aside ready, if what it waited for is free. */
void ready_recall(struct client *client);

/* ---- Submissions ---- */

/* Something to do when a submission has ended, such as to answer a download. */
struct follow_up {
    void (*run)(struct submission *submission, const struct follow_up *follow_up);
    uint64_t id, count;
    struct block *block; /* Host memory that is needed until then, or NULL. */
    void *context;
    bool failed; /* Its task's data turned out to be poisoned. */
};

/* Which tasks a submission carries, so that a fault can be reported with them. */
struct manifest {
    uint64_t first, last; /* Numbers of tasks. */
    const char *name;     /* Of the last, unless that has a label. */
    unsigned changes;     /* Of name. Only the first few are listed. */
    char names[160];
};

/* A task whose record a submission keeps, and the follow-ups that are its. */
struct kept_task {
    struct task *task;
    size_t first_follow_up, end_follow_up;
};

/* What one turn has launched, until the device has finished it. */
struct submission {
    struct submission *prev, *next;
    struct client *client;
    struct batch *batch; /* NULL if the batch need not wait for it. */
    struct task *awaiter;
    uint64_t most_steps, paced_ns;
    bool closed;    /* It takes no more tasks. */
    bool abandoned; /* Its batch was cancelled, or its client has gone. */
    struct manifest manifest;
    VECTOR(struct follow_up) follow_ups;
    VECTOR(struct kept_task) kept;
    struct work work;
};

static inline bool submission_is_full(const struct submission *submission)
{
    return submission->closed || submission->work.weight >= SEGMENT_STEPS ||
           submission->work.steps >= submission->most_steps;
}

void submission_retire(struct submission *submission);
void submissions_free(struct engine *engine);

/* ---- The scheduler ---- */

/* In host memory, where a map reports a bad subscript. gputask/check.h lays it out likewise. */
struct report {
    _Atomic uint32_t state;
    uint16_t access, axis;
    int64_t subscript;
    uint64_t site;
    device_address alarm;
};

enum { REPORT_COUNT = 4096 };

struct reports {
    struct block *table; /* NULL while no report is in use. Entry 0 is the alarm. */
    size_t used;
    uint64_t taken[REPORT_COUNT / 64];
};

/* All that belongs to one device. */
struct device_state {
    struct exec exec;
    struct device_memory memory;
    const struct task *alloc_waiter; /* See placement.c. */
    bool evicting;                   /* That task is waiting for evictions. */
    bool deferred;                   /* Some client may have tasks set aside behind it. */
    struct kernel *libraries;        /* Stands for the device's routines, once they are needed. */
};

struct engine {
    struct services services;
    struct client *clients, *turns;
    VECTOR(struct task *) parked;
    bool contended, throttled; /* See engine_share(). */
    bool wanting;
    struct task_store {
        struct task *spare[32]; /* By size, so that a steady flow of tasks allocates nothing. */
        size_t spare_bytes;
    } tasks;
    struct submission *submissions;       /* Launched, oldest first. */
    struct submission *spare_submissions; /* Retired ones, kept until engine_trim(). */
    struct reports reports;
    struct host_memory host;
    struct device_state device;
};

void task_store_free(struct task_store *store);
/* Makes every parked task ready. */
void ready_unpark(struct engine *engine);
/* Gives the client, which is the first that is due, its turn. */
void turn_take(struct client *client);
/* Gives it a turn in the next engine_run(). */
void client_wake(struct client *client);
/* Whether it has a task that a turn would take. */
bool client_is_due(const struct client *client);
/* Whether the admitted tasks from the turn's to `last`, in its batch, could all be launched now. */
bool turn_may_absorb(const struct turn *turn, const struct task *last);
/* Fails the turn's task for what is wrong with `task`. */
enum outcome turn_fail(struct turn *turn, const struct task *task, const struct error *error);

/* Where the device finds the task's report, or 0. */
device_address report_address(const struct task *task);
/* While reports are in use, call this whenever the device is seen to have advanced. */
void checks_review(struct engine *engine);

/* ---- Placement. A failure names `task`, which is the turn's or recorded within that. ---- */

enum outcome place_buffers(struct turn *turn, const struct task *task, bool may_replace);

/* Brings the task's buffers to the device, or fails if one is poisoned. With `may_replace`, those
 * that the task overwrites are left uninitialized, so its step must be added at once. */
static inline enum outcome place(struct turn *turn, const struct task *task, bool may_replace)
{
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct storage *storage = &task_buffer(task, i)->storage;
        if (!storage->on_device || storage->leaving || storage->poison)
            return place_buffers(turn, task, may_replace);
    }
    return OUTCOME_DONE;
}

/* Whether all of a loop's buffers could be placed at once. None may be poisoned, since only going
 * through the body shows whether such a one is replaced before it is used. */
bool placement_suits_all(struct engine *engine, const struct task *loop);
/* As host_take() and storage_write_back(). */
enum outcome place_block(struct turn *turn, const struct task *task, uint64_t size,
                         struct block **block);
enum outcome place_on_host(struct turn *turn, const struct task *task, struct buffer *buffer);
/* Clears `alloc_waiter` if something other than memory now delays that task. */
void placement_review(struct engine *engine);
/* Puts back in the account what no task waits for. */
void budgets_relax(struct engine *engine);

#endif
