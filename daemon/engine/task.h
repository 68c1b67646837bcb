/* The record of a task, from when it is added until it has been launched. */
#ifndef ENGINE_TASK_H
#define ENGINE_TASK_H

#include "common/must.h"
#include "daemon/engine/buffer.h"
#include "daemon/engine/failure.h"

enum task_kind {
    TASK_KERNEL,
    TASK_COPY,
    TASK_FILL,
    TASK_CALL,
    TASK_SAVE,
    TASK_LOOP,
    TASK_LOOP_TEST,
    TASK_REFUSAL,
    /* Never recorded: */
    TASK_CHECK, /* Only finds out whether a kernel or a plan is sound. */
    TASK_PLAN_RUN,
    TASK_TRANSFER,
    TASK_STAGING,
    TASK_ACQUIRE,
    TASK_RESTORE, /* Only brings its buffer to the device. */
};

enum task_state {
    TASK_BLOCKED,  /* Not admitted yet, or behind another task on some buffer. */
    TASK_READY,    /* In its client's heap, or being launched. */
    TASK_PARKED,   /* For want of memory. */
    TASK_ASIDE,    /* In its client's `savers` or `deferred`. */
    TASK_AWAITING, /* The end of a flight. */
    TASK_STARVED,  /* A transfer without its next part. */
    TASK_HELD,     /* An acquisition, until its release. */
};

struct access {
    struct buffer *buffer;
    struct task *task;
    struct access *next; /* In the buffer's queue, or among its `held`. */
    uint32_t position;
    uint8_t mode;
    uint8_t claim; /* All the task's modes on this buffer, merged; 0 in all but its first access. */
    bool waiting;  /* In the buffer's queue. */
    bool replaces : 1;
    bool promoted : 1; /* From a declared read to a write: see binding.h. */
    bool passed : 1;   /* By the search for deadlock, on its way to the next writer. */
};

static inline bool is_declared_write(const struct access *access)
{
    return access->mode != GPUTASK_READ && !access->promoted;
}

/* Bodies of loops and of plans. */
struct body {
    VECTOR(struct task *) tasks;
    struct task *test; /* Reads a while loop's condition; NULL for a repeat. */
    uint64_t count;
    bool limit_fails;
    bool is_plan;
    uint64_t counted; /* Of `tasks`, those that count in the statistics. */

    /* Known once its kernels have been checked. */
    bool checked;
    bool graphable;
    bool has_loop, has_checks;
    uint64_t pass_steps; /* With inner repeats unrolled; saturates. */
};

static inline bool body_does_nothing(const struct body *body)
{
    return !body->test && (body->count == 0 || body->pass_steps == 0);
}

struct task {
    struct task *prev, *next; /* client.h says in which list. */
    struct client *client;
    struct batch *batch; /* NULL if recorded, or once the batch need not wait for it. */
    struct failure *failure;
    struct cursor *cursor;
    char *label;
    const struct task *blamed; /* deadlock.c */
    uint64_t serial;           /* Program order. */
    uint64_t number;           /* Among its client's tasks, for messages. */
    uint64_t charge;           /* Bytes that it keeps alive. */
    uint32_t size;             /* Of this record. */
    uint32_t blockers;
    uint32_t access_count;
    uint8_t kind, state;
    int8_t priority;
    bool cuts;        /* It is the last of its flight. */
    bool unbound;     /* binding.h */
    bool counted;     /* In the client's statistics. */
    bool finished;    /* It has let go of its buffers, and only its keepers still know it. */
    uint16_t keepers; /* Flights that keep its record: see checks.h. */
    uint16_t report;  /* The number of its own, or 0. */

    struct kernel *kernel; /* Launched or checked; for a call, the library. */
    struct plan *plan;     /* Run or checked. */
    uint32_t variable_count;
    struct variable *variables;
    union {
        struct {
            gputask_geometry geometry;
            uint32_t argument_count, size;
            uint32_t *sizes; /* Only for launch_bind(). */
            unsigned char *values;
            uint32_t check_position;
            uint32_t names_size : 31; /* They follow the values. */
            bool generated : 1;
        } launch;
        struct {
            bool upload, staged;
            bool more;
            bool begun;
            size_t sent; /* Parts. */
            VECTOR(struct part) parts;
            unsigned char *data;
        } transfer;
        struct {
            uint32_t count;
            uint32_t *indices; /* Of the accesses whose buffers are not the recorded ones. */
        } rebound;
        uint64_t element;
        uint64_t save_id;
        bool on_device; /* Of an acquisition. */
        struct device_call *call;
        struct body *body;
    };
    struct access accesses[];
};

/* Records are reused by size, so that a steady flow of tasks allocates nothing. */
struct task_store {
    struct task *spare[32];
    size_t spare_bytes;
};

/* With room for `extra` bytes, aligned to 8, at task_extra(). If `kernel` is still loading, the
 * task gets a last access that waits for it. */
struct task *task_create(struct client *client, enum task_kind kind, struct kernel *kernel,
                         const struct use *uses, size_t use_count, size_t extra);
/* Frees it, at once or when its last keeper ends. */
void task_finish(struct task *task);
void task_free(struct task *task);
void task_store_free(struct task_store *store);

static inline void *task_extra(struct task *task)
{
    return &task->accesses[task->access_count];
}

/* Whether it checks subscripts as it runs. A loop must have passed loop_check(). */
static inline bool task_has_checks(const struct task *task)
{
    return task->kind == TASK_KERNEL ? task->launch.check_position != 0
                                     : task->kind == TASK_LOOP && task->body->has_checks;
}

/* Its label, or else that of its kernel or kind. */
const char *task_name(const struct task *task);
/* A failure whose text begins by naming the task. */
struct failure *task_failure(const struct task *task, const struct error *error);

#endif
