/* Orders tasks, places their data and launches them. docs/architecture.md follows a task through.
 *
 * One thread calls it, and no call blocks. Adding a task cannot fail: what is wrong with it fails
 * its batch. Work reaches the device in engine_run(). */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include <uv.h>

#include "daemon/device/headers/gputask/passes.h"
#include "daemon/engine/code.h"
#include "proto/account.h"

struct engine;
struct client;
struct buffer;
struct kernel;
struct plan;

/* Shared memory, which a client maps through `fd`. */
struct area {
    uint64_t id;
    uint64_t size;
    int fd;
};

struct place {
    const struct area *area; /* NULL for none. */
    uint64_t offset;
};

struct completion {
    uint64_t ticket;
    gputask_status status;
    const char *message;
    struct place place; /* Of an acquired buffer. */
    struct area shared; /* Of one acquired on the device; else its size is 0. */
};

/* Some neighbouring maps. */
struct fusion_offer {
    const void *const *runs; /* The `run` of each one's launch. */
    size_t count;
    size_t holders; /* 0 outside loops; else how many uses of each buffer are only the loops'. */
};

/* `owner` is what the client or the engine was created with. Only `fuse` may call the engine. */
struct engine_events {
    void (*done)(void *owner, const struct completion *completion);
    /* `data` is that of a download that is not staged. */
    void (*transferred)(void *owner, uint64_t id, bool failed, const void *data, size_t size);
    void (*staging)(void *owner, struct place place, uint64_t size);
    void (*snapshot)(void *owner, uint64_t id, struct place place, uint64_t size);
    void (*span)(void *owner, const gputask_span *span);
    void (*area_gone)(void *engine_owner, uint64_t id);
    /* To be answered by engine_grant(). */
    void (*need)(void *engine_owner, enum memory_kind kind, uint64_t bytes, uint64_t gathered);
    /* A named buffer has got its memory. `owner` is that of its name. */
    void (*allocated)(void *owner, const struct area *memory);
    /* Returns how many of the first maps can be fused. If their kernel has loaded, it also adds the
     * fused map's launches. */
    size_t (*fuse)(void *owner, const struct fusion_offer *offer);
};

/* A map that may be fused is one launch, or two of which the second only folds the first's results
 * into buffers that it replaces. A fused map has fewer uses than this in all. */
enum { ENGINE_MAX_NEIGHBOURS = 17, ENGINE_MAX_FUSED_USES = 64 };

struct engine_usage {
    uint64_t events;
    uint64_t memory_used;
    uint64_t memory_pooled;
};

/* It takes memory from `account`, and never more than `limits`, which count live bytes. */
struct engine *engine_create(uv_loop_t *loop, struct device *device, struct account *account,
                             const uint64_t limits[MEMORY_KINDS],
                             const struct engine_events *events, void *owner);
void engine_limit(struct engine *engine, const uint64_t limits[MEMORY_KINDS]);
/* `refusal` says why `bytes` is less than was needed, or is NULL. */
void engine_grant(struct engine *engine, enum memory_kind kind, uint64_t bytes,
                  const char *refusal);
/* While other users want the device, it launches little ahead. While `throttled`, nothing. */
void engine_share(struct engine *engine, bool contended, bool throttled);
/* The engine must not be busy, and all its buffers and kernels must have been released. */
void engine_destroy(struct engine *engine);

enum progress { PROGRESS_NONE, PROGRESS_MADE, PROGRESS_FAILED };

/* Retires what the device has finished. After PROGRESS_FAILED the device cannot be used. */
enum progress engine_poll(struct engine *engine, struct error *error);
/* Gives a turn to each client that has tasks to launch. */
void engine_run(struct engine *engine);
/* Whether engine_run() has something to do. */
bool engine_runnable(const struct engine *engine);
/* Whether the device has work, so that engine_poll() must be called. */
bool engine_has_device_work(const struct engine *engine);
/* Whether loading a module now would delay no more than the only client, and that briefly. */
bool engine_is_quiet(const struct engine *engine);
/* Whether it still has clients, even dropped ones, or work on the thread pool. */
bool engine_busy(const struct engine *engine);

/* Whether it has work that it would launch if it were not throttled. */
bool engine_wanting(const struct engine *engine);

/* Changes whenever work is launched, or the device is seen to have advanced. */
uint64_t engine_progress(const struct engine *engine);

enum { ENGINE_SLOW_MS = 1 };

/* For a time limit on kernels. While watched, at most ACCOUNT_MAX_UNSEEN kernels run between two
 * signs of progress, not counting those that samples have shown to take under ENGINE_SLOW_MS. */
void engine_watch(struct engine *engine, bool watched);

/* The oldest work on the device. */
struct oldest {
    uint64_t progress; /* 0 if there is none. Changes when it advances. */
    uint64_t kernels;  /* How many may run before it does. */
    bool abandoned;    /* It is cancelled, or its client has gone. */
    void *owner;       /* NULL in the latter case. */
};

struct oldest engine_oldest(const struct engine *engine);
/* For an idle device: frees spare host copies and empty slabs of memory, keeping one slab. Host
 * slabs stay while there are clients. */
void engine_trim(struct engine *engine);
/* Frees the empty slabs that the account no longer covers. */
void engine_shed(struct engine *engine);
struct engine_usage engine_usage(const struct engine *engine);

/* ---- Clients and batches ---- */

struct client_stats {
    uint64_t tasks, edges, joins;
    uint64_t graphs_built, graphs_reused, graphs_refilled;
    uint64_t events_created, evictions;
    uint64_t loop_kernel_passes, fused_maps;
};

/* Its work runs on streams, unless client_choose_executor() is called before its first task. */
struct client *client_create(struct engine *engine, void *owner);
void client_choose_executor(struct client *client, gputask_executor executor);
/* Call before client_drop() if the process may still touch its staging memory and snapshots. */
void client_quarantine_memory(struct client *client);
/* Cancels its work and ends its acquisitions. Its owner gets no more events. */
void client_drop(struct client *client);
const struct client_stats *client_stats(const struct client *client);
/* False if it has so many waiting tasks that it should add no more for now. */
bool client_make_room(struct client *client);

/* Lists its tasks that are on the device. False if there is none. */
bool client_describe_running(const struct client *client, char *text, size_t size);
/* From now on its work runs on streams, and each step is timed and reported as a span. */
void client_trace(struct client *client);

/* While paused, it launches nothing. */
void client_pause(struct client *client, bool paused);
void client_prioritize(struct client *client, gputask_priority priority);
/* Gives the next task a label, or no label for NULL. */
void client_label(struct client *client, const char *label);
void client_submit(struct client *client, uint64_t ticket);
/* Ticket 0 cancels every batch. */
void client_cancel(struct client *client, uint64_t ticket);

/* The id of WAIT_TRANSFER is the number of staged parts whose end the client has read. */
enum wait_kind { WAIT_NOTHING, WAIT_TICKET, WAIT_ROOM, WAIT_TRANSFER, WAIT_CLIENT };

/* Notes what the client is waiting for. If that is a deadlock, returns the owner of the client
 * whose acquisition is in the way, and sets `*acquired` to the buffer. Otherwise returns NULL. */
void *client_wait(struct client *client, enum wait_kind kind, uint64_t id,
                  struct buffer **acquired);
/* The same for a client that waits until `other` has acted. Before `other` is dropped, this wait
 * must be replaced by another. */
void *client_wait_for(struct client *client, const struct client *other, struct buffer **acquired);

/* ---- Buffers and kernels ---- */

/* `id` stands for it in messages. */
struct buffer *buffer_create(struct engine *engine, const gputask_layout *layout, uint32_t id);

/* What the next worker would find in a named buffer's memory, if this one died now. */
enum contents { CONTENTS_ZERO, CONTENTS_WHOLE, CONTENTS_WRITE_PENDING };

/* Gives it an allocation that is never evicted, and keeps `*contents` up to date. Copies `name`. */
void buffer_name(struct buffer *buffer, const char *name, _Atomic uint32_t *contents, void *owner);
/* Ends the use of `contents` and `owner`. */
void buffer_unname(struct buffer *buffer);
/* Restores a buffer that has just been named to the state in `*contents`. Takes over `fd`, which is
 * its memory from an earlier worker, or -1. Returns whether it uses that memory. */
bool buffer_revive(struct buffer *buffer, int fd);
bool buffer_is_named(const struct buffer *buffer);

/* These are for saving and loading a named buffer that no client uses. */

/* Copies `data`. A failed upload poisons the buffer, which the manual calls spoiling it. */
void buffer_upload(struct buffer *buffer, uint64_t offset, const void *data, size_t size);
/* Whether it has unfinished tasks. The next three functions require that it has none. */
bool buffer_is_in_use(const struct buffer *buffer);
bool buffer_is_poisoned(const struct buffer *buffer, struct error *why);
/* Poisons it with GPUTASK_LOST. */
void buffer_lose(struct buffer *buffer, const char *why);
/* Its contents must be CONTENTS_WHOLE. */
device_address buffer_address(const struct buffer *buffer);

const gputask_layout *buffer_layout(const struct buffer *buffer);
/* The inverse of that. */
struct buffer *layout_buffer(const gputask_layout *layout);
/* Whether only its client can use it, and tasks have no more than so many uses of it. */
bool buffer_is_private_to(const struct buffer *buffer, size_t uses);
bool buffer_is_destroyed(const struct buffer *buffer);
/* Whether no launched task has used it, so that it reads as zeros. */
bool buffer_is_untouched(const struct buffer *buffer);
void buffer_retain(struct buffer *buffer);
/* If a `client` is given, its open batch completes only once the memory is free. */
void buffer_release(struct buffer *buffer, struct client *client);

struct buffer_text {
    char text[288];
};

struct buffer_text buffer_describe(const struct buffer *buffer);

/* Its tasks wait for kernel_resolve(), which must be called once, even after kernel_release(). */
struct kernel *kernel_create(struct engine *engine, const char *name);
/* Takes over a use of `code`. A wait may now turn out to be a deadlock: see client_wait(). */
void kernel_resolve(struct kernel *kernel, struct code *code, const struct error *error);
bool kernel_has_loaded(const struct kernel *kernel);
bool kernel_has_failed(const struct kernel *kernel);
void kernel_release(struct kernel *kernel);
/* Calls the callbacks of `unloading` once the work that is on the device now has ended. */
void engine_unload(struct engine *engine, struct unloading *unloading);

/* ---- Tasks ---- */

#define NOT_PASSED UINT32_MAX

struct use {
    struct buffer *buffer;
    gputask_mode mode;
    uint32_t position; /* In a launch's values: a byte offset, to which the address is added. */
    bool replaces;     /* The old contents are not needed. */
};

/* A scalar that a plan's run may set. In a launch, `value` is its position among the values. */
struct variable {
    uint32_t number;
    gputask_type type;
    uint64_t value;
    gputask_type converted; /* The type that the kernel takes instead, or 0. The engine sets it. */
};

/* An argument has a scalar's type, or one of these. */
enum { ARGUMENT_BYTES = 0, ARGUMENT_ADDRESS = 30, ARGUMENT_TYPE_SHIFT = 24 };

/* An entry of a launch's `sizes` packs a size and a type, which a client may have mismatched. */
static inline uint32_t argument_size(uint32_t entry)
{
    return entry % (1 << ARGUMENT_TYPE_SHIFT);
}

static inline uint32_t argument_type(uint32_t entry)
{
    return (entry >> ARGUMENT_TYPE_SHIFT) % 32;
}

/* Positions lie within `values`, whose size is the sum of `sizes`. */
struct launch {
    struct kernel *kernel;
    gputask_geometry geometry;
    uint32_t argument_count, size, use_count, variable_count;
    const uint32_t *sizes;
    const unsigned char *values;
    const struct use *uses;
    const struct variable *variables;
    bool generated; /* By the worker, so its accesses are true. */
    bool swaps;     /* All it does is to exchange the contents of its two uses, of one layout. */
    bool continued, continues; /* It is the first half of a task, or the second. */
    /* For a map that checks subscripts as it runs; else 0. The engine fills in a gputask::check at
     * that position. `names` has one for each of the first uses, each ending in a NUL. */
    uint32_t check_position, names_size;
    const char *names;
    /* For a map whose blocks can run backwards; else 0. The engine sets the byte there in every
     * other such launch, so that each begins with the data that the last left in the cache. */
    uint32_t direction_position;
    /* A bit for each of the first uses whose buffer need not be zeroed or reloaded, since the
     * kernel stores into all of it first. Unlike `replaces`, that does not clear poison. */
    uint64_t overwritten;
    /* For a map that may be fused: what the `fuse` event is to know of it. The size is a multiple
     * of 8. */
    const void *run;
    uint32_t run_size;
};

struct call {
    enum routine_id routine;
    uint32_t flags;
    double scalars[ROUTINE_MAX_SCALARS];
    size_t buffer_count;
    struct buffer *buffers[ROUTINE_MAX_OPERANDS];
};

/* Bytes within a buffer and, if staged, within the staging memory. */
struct part {
    uint64_t offset, size;
    uint64_t staging_offset;
    uint64_t id;
    bool more;
};

struct transfer {
    struct buffer *buffer;
    bool upload, whole, staged;
    const void *data; /* Of an upload that is not staged. */
    struct part part;
};

void add_launch(struct client *client, const struct launch *launch);
/* Fails the batch if the kernel turns out not to load. */
void add_kernel_check(struct client *client, struct kernel *kernel);
void add_copy(struct client *client, struct buffer *to, struct buffer *from);
void add_fill(struct client *client, struct buffer *buffer, uint64_t element);
void add_call(struct client *client, const struct call *call);
/* Adds a task that fails with `error`, and poisons the buffers that `uses` write. */
void add_refusal(struct client *client, const struct error *error, const struct use *uses,
                 size_t count);
void add_save(struct client *client, struct buffer *buffer, uint64_t id);
/* The oldest snapshot has been read. */
void client_saved(struct client *client);

/* The calls from here to the loops may not be made while recording. */
void add_staging(struct client *client);
void add_transfer(struct client *client, const struct transfer *transfer);
/* After a part with `more` set, one of these two must be called next. */
void add_part(struct client *client, const struct part *part);
void client_abort_transfer(struct client *client, const struct error *cause);
/* An acquisition is a batch of its own. Only a named buffer can be acquired on the device. */
void add_acquire(struct client *client, struct buffer *buffer, gputask_mode mode, bool on_device,
                 uint64_t ticket);
/* Returns false if the client has not acquired the buffer. */
bool client_release(struct client *client, struct buffer *buffer);
void client_each_acquired(const struct client *client,
                          void (*visit)(void *context, const struct buffer *buffer), void *context);

/* ---- Loops and plans. The caller keeps begins and ends paired, and plans outermost. ---- */

enum { ENGINE_MAX_DEPTH = 16 }; /* Of loops, in a plan or not. */

/* `condition` is NULL for a repeat. */
void loop_begin(struct client *client, uint64_t count, struct buffer *condition, uint32_t flags);
void loop_end(struct client *client);

/* A kernel that runs the passes of any loop of one form. gputask/passes.h has its parameters. */
struct loop_code {
    size_t references;
    /* Called at most once, when such loops have proved long or frequent. Neither of these two may
     * call the engine. */
    void (*want)(struct loop_code *code);
    void (*destroy)(struct loop_code *code);
    struct code *code; /* Set once it has loaded. */
    gputask_geometry geometry;
    uint64_t state_size, spare_size;
    uint64_t steps; /* How many such loops have had without it. The engine counts them. */
    bool failed;    /* It cannot be loaded, or has given up. */
    struct loop_code *fallback; /* For then, or NULL. */
};

void loop_code_release(struct loop_code *code);

enum { LOOP_MAX_VALUES = 256 }; /* Buffers and scalars together. */

struct loop_launch {
    struct loop_code *code;
    uint64_t task_count; /* That it stands for, with inner loops and their tasks. */
    uint32_t buffer_count, scalar_count, variable_count;
    struct buffer *const *buffers; /* Each is one that the loop's tasks use. */
    const uint64_t *scalars;
    const struct variable *variables; /* Their positions are in `scalars`. */
};

/* Just before loop_end(): gives the loop a kernel, unless it has other tasks too. */
void loop_offer(struct client *client, const struct loop_launch *launch);

void plan_begin(struct client *client);
struct plan *plan_end(struct client *client);
void plan_release(struct plan *plan, struct client *client);

struct binding {
    struct buffer *recorded, *buffer;
};

void add_plan_run(struct client *client, struct plan *plan, const struct binding *bindings,
                  size_t binding_count, const struct variable *variables, size_t variable_count);

#endif
