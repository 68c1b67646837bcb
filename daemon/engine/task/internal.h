/* What the files of this folder share. */
#ifndef ENGINE_TASK_INTERNAL_H
#define ENGINE_TASK_INTERNAL_H

#include "daemon/engine/task/task.h"

/* ---- kinds.c ---- */

enum task_kind_id {
    TASK_LAUNCH,
    TASK_COPY,
    TASK_FILL,
    TASK_CALL,
    TASK_JUDGED_CALL, /* Of a routine whose success only the device can tell. */
    TASK_SAVE,
    TASK_LOOP,
    TASK_REFUSAL,
    /* Never recorded: */
    TASK_KERNEL_CHECK, /* These two only find out whether a kernel or a plan is sound. */
    TASK_PLAN_CHECK,
    TASK_PLAN_RUN,
    TASK_TRANSFER,
    TASK_STAGING,
    TASK_ACQUIRE,
    TASK_PLACEMENT, /* Only brings its buffers to the device. */
};

extern const struct task_kind task_kinds[];

static inline bool task_is(const struct task *task, enum task_kind_id kind)
{
    return task->kind == &task_kinds[kind];
}

/* ---- session.c ---- */

struct recording {
    struct body *body;
    struct failure *failure; /* The first refusal in it. */
    char *label;
    uint64_t number;
    bool is_plan;
};

/* A client, with what the kinds of task keep for it. */
struct session {
    struct client client;
    uint64_t numbered;
    char *label;                         /* For its next task. */
    VECTOR(struct recording) recordings; /* The open ones, outermost first. */
    uint64_t recorded;                   /* Bytes in those. */
    struct fused *fused; /* While the worker adds a fused map: where its launches go. */
    bool ran_backwards;  /* Its last launch with a `direction_position`. */

    struct staging {
        struct block *block;
        uint64_t parts;        /* That it has sent, in all. */
        struct task *transfer; /* It expects another part. */
    } staging;
    struct block *snapshots[MAX_SNAPSHOTS]; /* Those that the client counts, oldest first. */
    struct sleep {
        enum wait_kind kind;
        uint64_t id;
        const struct client *awaited; /* Under WAIT_CLIENT. */
        bool stuck;                   /* What the search for deadlock supposes. */
    } sleep;
};

static inline struct session *session_of(const struct client *client)
{
    return CONTAINER_OF(client, struct session, client);
}

/* Gives a task its number and label. */
void session_name(struct client *client, struct task *task);
/* Appends it to the open recording or batch. */
void session_append(struct client *client, struct task *task);

/* ---- kernel.c, arguments.c, binding.c and launch.c ---- */

/* A kernel's parameters, in the form in which a launch is checked fastest. */
struct expected {
    struct gputask_value *parameters;
    uint32_t *kinds; /* For each, a bit for each kind of argument that it takes as it is. */
    /* For each position in a launch's values, what an address there is used for. */
    struct address_use {
        uint16_t types;    /* Those that it is declared to point to, or 0. */
        uint16_t accepted; /* A bit for each type of buffer. */
        bool read_only;
    } * addresses;
};

struct kernel {
    size_t references;
    struct engine *engine;
    struct buffer *gate; /* A token that is closed while it loads; then NULL. */
    const struct device_function *function;
    struct code *code;
    struct expected expected;
    struct failure *failure;
    char name[];
};

/* The payload of a launch. That of a call or a kernel's check also begins with a kernel. */
struct launch_task {
    struct kernel *kernel;
    gputask_geometry geometry;
    uint32_t argument_count, size, variable_count;
    uint32_t check_position, direction_position;
    uint32_t names_size; /* They follow the values. */
    bool generated, swaps, continued;
    const void *run; /* As in struct launch; NULL once it is not to be fused. */
    struct variable *variables;
    uint32_t *sizes; /* Only until it is bound. */
    unsigned char *values;
};

static inline struct launch_task *launch_of(const struct task *task)
{
    return task_payload(task);
}

/* Creates a task that waits for `kernel` to load. Its payload begins with that pointer, or NULL. */
struct task *kernel_task_create(struct client *client, enum task_kind_id kind,
                                struct kernel *kernel, const struct use *uses, size_t use_count,
                                size_t payload);
struct failure *kernel_task_check(const struct task *task);
void kernel_task_release(struct task *task);

void expected_init(struct expected *expected, const struct code *code);
void expected_free(struct expected *expected);
/* Checks a launch's arguments and converts its numbers. The kernel must have loaded, and the values
 * must have room to grow. */
bool arguments_convert(struct task *task, struct error *error);

/* Whether parameter `index` takes the type in this entry of a launch's `sizes` as it is. */
static inline bool expected_takes(const struct expected *expected, uint32_t index, uint32_t entry)
{
    return expected->kinds[index] >> argument_type(entry) & 1;
}

/* For a task that is new or unbound. A launch must have its number and label. */
void launch_bind(struct task *task);
void loop_bind(struct task *loop);
void plan_task_bind(struct task *task);
/* Whether its accesses may still change. */
bool task_may_weaken(const struct task *task);

struct failure *launch_check(const struct task *task);
void launch_emit(struct turn *turn, const struct task *task);
/* Stores in `values` those of the variables that the turn's task sets, if that is a plan's run. */
void variables_set(const struct turn *turn, unsigned char *values, const struct variable *variables,
                   size_t count);

/* ---- step.c: tasks that are one step ---- */

/* Gives the last step the task's accesses. */
static inline void step_end(struct turn *turn, const struct task *task)
{
    for (uint32_t i = 0; i < task->access_count; i++)
        if (!task_buffer(task, i)->is_gate)
            storage_use(turn->segment, &task_buffer(task, i)->storage, task->accesses[i].mode);
    if (turn->guard) {
        struct steps *body = &turn->segment->body;
        body->ops.items[body->ops.count - 1].guard = turn->guard->storage.address;
        storage_use(turn->segment, &turn->guard->storage, GPUTASK_READ);
    }
    if (turn->client->exec.traced)
        segment_name(turn->segment, task_title(task));
}

/* These two are for the kinds that have `emit`. */
enum outcome step_run(struct turn *turn, const struct task *task);
enum duration step_duration(const struct task *task);
void copy_emit(struct turn *turn, const struct task *task);
void fill_emit(struct turn *turn, const struct task *task);
enum outcome placement_run(struct turn *turn, const struct task *task);

/* ---- call.c ---- */

enum outcome call_run(struct turn *turn, const struct task *task);
enum outcome judged_call_step(struct turn *turn, const struct task *task);
void judged_call_release(struct task *task);

/* ---- loop.c and plan.c ---- */

/* The payload of a loop. */
struct body {
    VECTOR(struct task *) tasks;
    struct task *test; /* Places a while loop's condition; NULL for a repeat. */
    uint64_t count;
    bool limit_fails;
    uint64_t counted;           /* Of `tasks`, those that count in the statistics. */
    struct loop_kernel *kernel; /* NULL if its passes cannot run as one. */

    struct fused
        *fused; /* NULL, or one for each task, which is empty unless a group begins there. */

    /* Known once its kernels have been checked. */
    bool checked;
    bool graphable;
    bool has_loop;
    uint64_t pass_steps; /* With inner repeats unrolled; saturates. */
};

static inline struct body *body_of(const struct task *loop)
{
    return *(struct body **)task_payload(loop);
}

static inline bool body_does_nothing(const struct body *body)
{
    return !body->test && (body->count == 0 || body->pass_steps == 0);
}

/* The loop that the innermost recording makes. */
struct task *recording_close(struct client *client);
/* needless_fills.c */
void body_drop_needless_fills(struct body *body);
/* Checks every task in a loop, once, and fills in the rest of its body. */
struct failure *loop_check(const struct task *loop);
void loop_release(struct task *loop);
/* What one pass counts for in the statistics. Its inner loops must all be repeats. */
uint64_t body_pass_tasks(const struct body *body);
/* A task to place, and never to run. It has the loop's accesses, and then one to a new buffer for
 * each size that is not 0. Only the first of those is zeroed. */
struct task *loop_placement(struct client *client, const struct task *loop, uint64_t zeroed_size,
                            uint64_t raw_size);

struct plan {
    size_t references;
    struct task *loop;                 /* Of one pass. */
    VECTOR(struct variable) variables; /* Sorted by number. */
    struct graph *graph;               /* Of its last run, if the cache still has that. */
    VECTOR(uint64_t) signature;        /* The buffers and scalars of that run. */
    bool promotes;                     /* It had a promoted access when it was recorded. */
    bool knows_conversions;            /* `variables` were gathered after it was bound. */
};

/* The payload of a plan's run or check. */
struct plan_task {
    struct plan *plan;
    uint32_t variable_count, rebound_count;
    struct variable *variables; /* Sorted by number. */
    uint32_t *rebound;          /* The accesses whose buffers are not the recorded ones. */
};

static inline struct plan_task *plan_task_of(const struct task *task)
{
    return task_payload(task);
}

/* The task that contains a task's launches: the loop of its plan, or else itself. */
static inline const struct task *task_outermost(const struct task *task)
{
    bool has_plan = task_is(task, TASK_PLAN_RUN) || task_is(task, TASK_PLAN_CHECK);
    return has_plan ? plan_task_of(task)->plan->loop : task;
}

static inline int variable_compare(const void *a, const void *b)
{
    uint32_t x = ((const struct variable *)a)->number, y = ((const struct variable *)b)->number;
    return (x > y) - (x < y);
}

/* In a list sorted by number; or NULL. */
static inline const struct variable *variable_find(const struct variable *variables, size_t count,
                                                   uint32_t number)
{
    const struct variable key = {.number = number};
    return count ? bsearch(&key, variables, count, sizeof key, variable_compare) : NULL;
}

struct failure *plan_task_check(const struct task *task);
void plan_task_release(struct task *task);
/* plan_run.c */
enum outcome plan_run(struct turn *turn, const struct task *run);

/* ---- cursor.c and lookahead.c ---- */

/* A result that the device writes and the host reads: a routine's status, a loop's condition, or
 * how far a loop kernel has come. */
union verdict {
    int32_t status;
    uint64_t condition;
    struct gputask_passes_run run;
};

/* Looks at the verdict on `task`, once the device has given it. */
typedef enum outcome judge(struct turn *turn, const struct task *task,
                           const union verdict *verdict);

/* Launches `task`, which is the turn's task or the loop of its plan, step by step. */
enum outcome cursor_run(struct turn *turn, const struct task *task);
enum outcome loop_step(struct turn *turn, const struct task *loop);
/* Gives a zeroed verdict for a step of `task` to write. */
enum outcome cursor_verdict(struct turn *turn, const struct task *task, union verdict **verdict);
/* If `outcome` says that the step was added, has `judge` called once it has run. */
enum outcome cursor_await(struct turn *turn, enum outcome outcome, const struct task *task,
                          judge *judge);
/* Whether a verdict is on its way. A call is then on the device, too far along to be cancelled. */
bool cursor_awaits(const struct task *task);
void cursor_free(struct task *task);

/* Launches more passes of a loop that has run `*passes` without this. `*lookahead` is NULL at
 * first. With OUTCOME_DONE it is NULL again, and `*passes` includes those that ran ahead. Either
 * the loop has then `*ended`, or its next pass cannot be launched ahead, and the caller tests the
 * condition. */
struct lookahead;
struct swaps;
enum outcome lookahead_advance(struct turn *turn, const struct task *loop,
                               struct lookahead **lookahead, struct swaps **swaps, uint64_t *passes,
                               bool *ended);
void lookahead_release(struct lookahead *lookahead);

/* ---- swaps.c. A `struct swaps` is NULL until a swap has been deferred. Then it is to free(). ----
 */

/* For a task within the turn's loop or plan. */
bool swap_is_deferred(const struct turn *turn, const struct task *task);
enum outcome swap_step(struct turn *turn, struct swaps **swaps, const struct task *swap);
/* The same for one whose buffers are placed, and without counting it. A second call undoes it. */
void swap_defer(const struct turn *turn, struct swaps **swaps, const struct task *swap);
/* These begin and end each of the loop's turns. */
void swaps_apply(const struct swaps *swaps);
void swaps_withdraw(const struct swaps *swaps);
/* Launches the swaps that bring all contents home. */
enum outcome swaps_settle(struct turn *turn, struct swaps *swaps);

/* ---- fusion.c ---- */

enum { FUSED_MAX_LAUNCHES = 2 };

/* The launches that stand for some neighbouring maps. */
struct fused {
    size_t maps, tasks; /* Those maps, and their own launches. */
    size_t counted;     /* What they count for in the statistics. */
    size_t count;
    struct task *launches[FUSED_MAX_LAUNCHES];
};

/* Launches the turn's task, with its neighbours if they can be fused. */
enum outcome launch_run(struct turn *turn, const struct task *task);
/* After OUTCOME_FAILED nothing has failed yet, and the maps are to run one by one. */
enum outcome fused_run(struct turn *turn, const struct fused *fused);
/* Once its buffers are on the device. */
void fused_emit(struct turn *turn, const struct fused *fused);
/* Takes up the fused kernels that have loaded since the last call. The loop is in no plan.
 * `holders` is how many other tasks than its own have an access to each of their buffers. */
void body_fuse(struct client *client, struct body *body, size_t holders);
void body_unfuse(struct body *body);

/* What stands for the body's tasks from number `index` on, or NULL. */
static inline const struct fused *body_fused(const struct body *body, size_t index)
{
    return body->fused && body->fused[index].count ? &body->fused[index] : NULL;
}

/* ---- loop_kernel.c ---- */

/* Notes that the loop is to run so many passes step by step, which may get its kernel compiled. */
void loop_kernel_count(const struct turn *turn, const struct task *loop, uint64_t passes);
/* Whether its kernel should run the `left` passes. */
bool loop_kernel_suits(const struct turn *turn, const struct task *loop, uint64_t left);
enum outcome loop_kernel_launch(struct turn *turn, const struct task *loop, uint64_t most,
                                struct gputask_passes_run *result, struct loop_code **launched);
/* Takes the result of that launch, and returns how many passes it ran. */
uint64_t loop_kernel_finish(struct turn *turn, const struct task *loop, uint64_t most,
                            struct gputask_passes_run result, struct loop_code *launched);
void loop_kernel_free(struct loop_kernel *kernel);

/* ---- subscripts.c ---- */

struct failure *subscript_explain(const struct task *task, const struct report *report);

/* ---- transfer.c, save.c and acquire.c ---- */

enum outcome staging_run(struct turn *turn, const struct task *task);
bool staging_outlasts_cancel(const struct task *task);
enum outcome transfer_run(struct turn *turn, const struct task *task);
void transfer_refuse(struct task *task);
void transfer_release(struct task *task);
/* The staged parts that the task has yet to launch; 0 for any other kind. */
uint64_t transfer_staged_parts(const struct task *task);
/* Places the task's buffers, and takes host memory for `size` bytes; or does neither. */
enum outcome transfer_prepare(struct turn *turn, const struct task *task, bool may_replace,
                              uint64_t size, struct block **block);

enum outcome save_run(struct turn *turn, const struct task *task);
enum outcome save_step(struct turn *turn, const struct task *task);

enum outcome acquire_run(struct turn *turn, const struct task *task);
void acquire_resume(struct task *task);
/* Ends those of a client that has gone, poisoning what it was writing. */
void acquisitions_drop(struct client *client);

#endif
