/* A job file that has been read and checked. Start here to read this folder.
 *
 * job_load() parses the file into a tree (tree.h), substitutes its parameters (params.h), and
 * reads each section with the helpers of reader.h. It checks everything that can be checked
 * without a device, so that a mistake is reported with its line before anything runs. run.h then
 * runs the job through the library, and output.h writes its files. */
#ifndef JOB_JOB_H
#define JOB_JOB_H

#include "client/job/tree.h"
#include "common/operand.h"
#include "common/ops/routines.h"

/* Buffers, modules and kernels are referred to by their index in the job. */

struct job_buffer {
    const struct node *name;
    gputask_layout layout;
    bool layout_known;  /* False if it depends on the daemon or on a future file. */
    const char *shared; /* Its name as a named buffer, or NULL. */
    bool must_exist;    /* A named buffer that the job does not describe. */
    const char *from;   /* A .npy file, or NULL. */
    const void *values; /* Or NULL. */
};

struct job_module {
    const struct node *name;
    const char *path;
    const char *source; /* NULL if it is in the file at `path`. */
    const char *const *options;
};

struct job_kernel {
    size_t module;
    const char *name;
};

struct job_arg {
    gputask_arg arg; /* Complete but for a buffer's handle. */
    size_t buffer;
};

enum job_task_kind {
    JOB_MAP,
    JOB_LAUNCH,
    JOB_COPY,
    JOB_SWAP,
    JOB_FILL,
    JOB_SAVE,
    JOB_ROUTINE,
    JOB_REPEAT,
    JOB_WHILE,
    JOB_LOOP_END,
};

struct job_task {
    enum job_task_kind kind;
    const char *title; /* Its name, or else what it runs. */
    bool named;
    uint32_t line;
    const char *label;                    /* The title and the place, as the daemon is told them. */
    size_t first_arg, arg_count;          /* Of a map or a launch. */
    size_t buffers[ROUTINE_MAX_OPERANDS]; /* For other tasks, in the library's order. */
    uint32_t flags;
    union {
        struct {
            const char *body;
            uint32_t rank;
            uint64_t over[MAP_MAX_RANK];
        } map;
        struct {
            size_t kernel;
            gputask_geometry geometry;
        } launch;
        struct {
            const struct routine *routine;
            double scalars[ROUTINE_MAX_SCALARS];
        } call;
        uint64_t element; /* Of a fill, in the low bytes. */
        size_t save;      /* An index in `saves`. */
        uint64_t passes;  /* Of a repeat; the limit of a while. */
    };
};

struct job_file {
    size_t buffer;
    const char *path;
};

struct job {
    const char *path;
    struct tree_source source;
    const struct job_store *store; /* Or NULL. */
    const char *trace;             /* The file for one, or NULL. */
    const char *name;              /* Or NULL. */
    VECTOR(struct job_buffer) buffers;
    VECTOR(struct job_module) modules;
    VECTOR(struct job_kernel) kernels;
    VECTOR(struct job_task) tasks; /* A loop's body lies between it and its JOB_LOOP_END. */
    VECTOR(struct job_arg) args;
    VECTOR(struct job_file) saves; /* JOB_COUNTER in a path stands for the snapshot's number. */
    VECTOR(struct job_file) outputs;
    VECTOR(size_t) prints;
    size_t task_count; /* As written, and without loops. */
    struct pool pool;
};

#define JOB_COUNTER "{n}"

typedef bool job_named_finder(void *context, const char *name, gputask_layout *layout,
                              struct failure *failure);

struct job_request {
    const char *path;
    const struct job_store *store; /* Or NULL. */
    const char *trace;             /* Or NULL. */
    const char *const *settings;   /* NAME=VALUE */
    size_t setting_count;
    /* Looks up the layout of each named buffer that must exist. If it is NULL, the checks of
     * those layouts are skipped, and the job cannot be run. */
    job_named_finder *find_named;
    void *context;
};

/* Call job_free() afterwards, even on failure. */
bool job_load(struct job *job, const struct job_request *request, struct failure *failure);
/* How many tasks it runs, with every pass of its loops. False if only running it can tell. */
bool job_total_tasks(const struct job *job, uint64_t *total);
bool job_has_named(const struct job *job);
void job_free(struct job *job);

#endif
