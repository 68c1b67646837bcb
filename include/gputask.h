/* libgputask: run GPU tasks through the gputask daemon.
 *
 * List tasks in order and say which buffers each reads and writes. If those accesses are true, the
 * result is that of running the tasks one at a time, however much the daemon overlaps them.
 *
 * Calls add to the client's open batch and return without waiting for the device. One that is
 * refused returns the cause and also fails the batch, so checking the batch's ticket is enough. A
 * task that fails spoils the buffers it was to write: tasks that use them fail with the same cause
 * until a whole upload, copy, fill or reduction replaces their contents.
 *
 * One thread at a time may use a client. After fork(), the child's copy can only be disconnected.
 * The library never exits or handles a signal, and prints only what kernels do. It starts threads
 * only to copy large transfers, during its calls. */
#ifndef GPUTASK_H
#define GPUTASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The values of every enumeration here are part of the ABI and of the wire protocol. */

typedef enum gputask_status {
    GPUTASK_OK = 0,
    GPUTASK_AGAIN = 1,        /* Nothing was done: poll gputask_fd() and call again. */
    GPUTASK_INTERRUPTED = 2,  /* A signal arrived while the call was waiting. */
    GPUTASK_TIMEOUT = 3,      /* The client's time limit is over. */
    GPUTASK_INVALID = 4,      /* A bad handle, argument, shape or call order. */
    GPUTASK_NOT_FOUND = 5,    /* No such file or named buffer. */
    GPUTASK_EXISTS = 6,       /* A buffer has that name already. */
    GPUTASK_COMPILE = 7,      /* A module or map does not compile or load, or lacks the kernel. */
    GPUTASK_UNSUPPORTED = 8,  /* This device or daemon cannot do that. */
    GPUTASK_LIMIT = 9,        /* Past a stated limit. */
    GPUTASK_NO_MEMORY = 10,   /* The device or the host has too little memory. */
    GPUTASK_FAILED = 11,      /* A task ran and failed, such as a loop that reached its limit. */
    GPUTASK_CANCELLED = 12,   /* The task was cancelled, or dropped with its client. */
    GPUTASK_DEADLOCK = 13,    /* The wait could never end. */
    GPUTASK_FAULT = 14,       /* A kernel faulted and took its worker with it. */
    GPUTASK_LOST = 15,        /* The connection is gone. */
    GPUTASK_UNAVAILABLE = 16, /* No daemon, or no such device. */
    GPUTASK_DENIED = 17,      /* Not allowed. */
    GPUTASK_PROTOCOL = 18,    /* The other side sent something malformed. */
} gputask_status;

typedef enum gputask_type {
    GPUTASK_TOKEN = 0, /* No data: a buffer that only orders tasks. */
    GPUTASK_I8 = 1,
    GPUTASK_I16 = 2,
    GPUTASK_I32 = 3,
    GPUTASK_I64 = 4,
    GPUTASK_U8 = 5,
    GPUTASK_U16 = 6,
    GPUTASK_U32 = 7,
    GPUTASK_U64 = 8,
    GPUTASK_F16 = 9,
    GPUTASK_F32 = 10,
    GPUTASK_F64 = 11,
    GPUTASK_BOOL = 12,
} gputask_type;

typedef enum gputask_mode {
    GPUTASK_READ = 1,
    GPUTASK_WRITE = 2, /* Elements that the task does not store keep their value. */
    GPUTASK_RW = 3,
    GPUTASK_ACCUMULATE = 4, /* Atomic updates, in any order among such tasks. */
    GPUTASK_REDUCE = 5,     /* Maps only: the combined result replaces the buffer. */
} gputask_mode;

typedef enum gputask_reduction {
    GPUTASK_SUM = 1,
    GPUTASK_PRODUCT = 2,
    GPUTASK_MIN = 3,
    GPUTASK_MAX = 4,
    GPUTASK_AND = 5,
    GPUTASK_OR = 6,
    GPUTASK_XOR = 7,
} gputask_reduction;

typedef enum gputask_executor {
    GPUTASK_AUTO = 0,
    GPUTASK_STREAM = 1,
    GPUTASK_GRAPH = 2,
} gputask_executor;

typedef enum gputask_priority {
    GPUTASK_LOW = -1,
    GPUTASK_NORMAL = 0,
    GPUTASK_HIGH = 1,
} gputask_priority;

enum {
    GPUTASK_MAX_RANK = 8,
    GPUTASK_FOREVER = -1, /* As a time-out. */
};

typedef struct gputask_client gputask_client;

/* Handles are plain values, and all zeros is no handle. A stale one, or one of another client, is
 * refused. */
typedef struct gputask_buffer {
    uint64_t id;
} gputask_buffer;
typedef struct gputask_module {
    uint64_t id;
} gputask_module;
typedef struct gputask_kernel {
    uint64_t id;
} gputask_kernel;
typedef struct gputask_plan {
    uint64_t id;
} gputask_plan;
typedef struct gputask_ticket {
    uint64_t id;
} gputask_ticket;

const char *gputask_version(void);
/* A short lower-case word, such as "fault". */
const char *gputask_status_name(gputask_status status);
/* Bytes in one element; 0 for a token or an unknown type. */
size_t gputask_type_size(gputask_type type);

/* ---- Clients ---- */

/* Set `size` to sizeof(gputask_options). Zero is the default of every other field. */
typedef struct gputask_options {
    size_t size;
    const char *socket; /* Else $GPUTASK_SOCKET, else the system daemon, else a private one. */
    const char *device; /* "host", "cuda", "cuda:N", "GPU-<uuid>" or "MIG-<uuid>". */
    gputask_executor executor;
    gputask_priority priority;
    uint64_t time_limit_ms; /* After this the client ends with GPUTASK_TIMEOUT, kernels and all. */
    uint64_t flags;
} gputask_options;

enum {
    GPUTASK_ISOLATED = 1 << 0,    /* A worker of its own, without named buffers. */
    GPUTASK_NONBLOCKING = 1 << 1, /* Calls that lack credit return GPUTASK_AGAIN. */
    GPUTASK_JOB = 1 << 2,    /* The daemon's `time` limit bounds its whole life, not each kernel. */
    GPUTASK_SHARED = 1 << 3, /* The shared worker with its named buffers, even under `exec`. */
};

/* `options` may be NULL. `*client` is set on failure too, so that gputask_error() can say why, and
 * must be disconnected either way. */
gputask_status gputask_connect(const gputask_options *options, gputask_client **client);
/* Drops unfinished work and frees all that the client owns. NULL is allowed. */
void gputask_disconnect(gputask_client *client);
/* The message of the last failure, valid until the client's next call. */
const char *gputask_error(const gputask_client *client);
/* "host" or "cuda:N". */
const char *gputask_device(const gputask_client *client);

typedef struct gputask_stats {
    size_t size; /* Set to sizeof(gputask_stats) before the call. */
    /* Of this client, since it connected: */
    uint64_t tasks; /* Each pass of a loop counts its tasks again. */
    uint64_t edges; /* Graph edges built and stream waits issued. */
    uint64_t joins;
    uint64_t graphs_built;
    uint64_t graphs_reused;
    uint64_t graphs_refilled;
    uint64_t events_created;
    uint64_t evictions;
    /* Of its worker, now: */
    uint64_t worker_pid;
    uint64_t events;
    uint64_t memory_used;   /* Device bytes in live buffers. */
    uint64_t memory_pooled; /* Device bytes in the pool. */
    /* Of this client: */
    uint64_t loop_kernel_passes; /* Passes of loops that ran within one kernel. */
    uint64_t fused_maps;         /* Maps that ran in one kernel with their neighbours. */
} gputask_stats;

gputask_status gputask_stats_get(gputask_client *client, gputask_stats *stats);

/* Describes the daemon's devices and workers as JSON, without starting a worker. `*text` is that
 * description or the reason for a failure, and is the caller's to free(). */
gputask_status gputask_daemon_status(const gputask_options *options, char **text);

/* ---- Buffers ---- */

typedef struct gputask_layout {
    gputask_type type;
    uint32_t rank;
    uint64_t shape[GPUTASK_MAX_RANK];
    uint64_t elements;
} gputask_layout;

/* A row-major array that reads as zero. Rank 0 makes a scalar. */
gputask_status gputask_buffer_create(gputask_client *client, gputask_type type, uint32_t rank,
                                     const uint64_t *shape, gputask_buffer *buffer);
gputask_status gputask_token_create(gputask_client *client, gputask_buffer *token);
/* Tasks added earlier still finish. A named buffer loses only this handle. */
gputask_status gputask_buffer_destroy(gputask_client *client, gputask_buffer buffer);
gputask_status gputask_buffer_layout(gputask_client *client, gputask_buffer buffer,
                                     gputask_layout *layout);

/* `data` may be reused once the call returns; in non-blocking mode, once the batch completes. */
gputask_status gputask_upload(gputask_client *client, gputask_buffer buffer, const void *data);
/* `data` must stay valid until the batch completes, and is filled by then. */
gputask_status gputask_download(gputask_client *client, gputask_buffer buffer, void *data);
/* The same for `count` elements from element `first` on. */
gputask_status gputask_upload_part(gputask_client *client, gputask_buffer buffer, uint64_t first,
                                   uint64_t count, const void *data);
gputask_status gputask_download_part(gputask_client *client, gputask_buffer buffer, uint64_t first,
                                     uint64_t count, void *data);
/* The buffers have the same type and number of elements. */
gputask_status gputask_copy(gputask_client *client, gputask_buffer to, gputask_buffer from);
/* Exchanges the contents of two buffers of the same type and shape. */
gputask_status gputask_swap(gputask_client *client, gputask_buffer a, gputask_buffer b);
/* `element` points to one value of the buffer's type. */
gputask_status gputask_fill(gputask_client *client, gputask_buffer buffer, const void *element);

/* Receives the buffer as it was at the `n`th run of the save, from 0. It is called from within
 * the library, and must not use the client. */
typedef void gputask_saver(void *context, uint64_t n, const void *data, size_t size);
/* A download that may stand in a loop or a plan. */
gputask_status gputask_save(gputask_client *client, gputask_buffer buffer, gputask_saver *saver,
                            void *context);

/* A host task, ordered like any other: waits for earlier tasks on the buffer, then points `*data`
 * at its contents in shared memory. Conflicting tasks wait for the release. `mode` is
 * GPUTASK_READ, which makes the memory read-only, GPUTASK_WRITE or GPUTASK_RW. */
gputask_status gputask_acquire(gputask_client *client, gputask_buffer buffer, gputask_mode mode,
                               void **data);
/* The same without waiting: `*data` is set by the time that `*ticket` completes. */
gputask_status gputask_acquire_begin(gputask_client *client, gputask_buffer buffer,
                                     gputask_mode mode, void **data, gputask_ticket *ticket);
gputask_status gputask_release(gputask_client *client, gputask_buffer buffer);

/* ---- Named buffers: shared by one user's clients, and kept until removed ---- */

/* Makes the buffer from zeros, or waits until it holds `data`; nobody sees it half filled. With
 * `exist_ok`, opens an existing one of the same type and shape instead; if there is `data`, only
 * one that was made from the same data or holds it now. */
gputask_status gputask_named_create(gputask_client *client, const char *name, gputask_type type,
                                    uint32_t rank, const uint64_t *shape, const void *data,
                                    bool exist_ok, gputask_buffer *buffer);
gputask_status gputask_named_open(gputask_client *client, const char *name, gputask_buffer *buffer);
/* Frees the name at once, and the memory when the last handle is gone. */
gputask_status gputask_named_remove(gputask_client *client, const char *name);
typedef void gputask_lister(void *context, const char *name, const gputask_layout *layout);
gputask_status gputask_named_list(gputask_client *client, gputask_lister *lister, void *context);

/* A named buffer's memory, with the data at its start. It is never used for anything else. */
typedef struct gputask_export {
    /* The caller's to close, or -1 if `size` is 0. On a GPU it is for
     * cuMemImportFromShareableHandle(), and on the host device for mmap(), where GPUTASK_READ
     * allows no PROT_WRITE. */
    int fd;
    uint64_t size;
    char uuid[48]; /* "GPU-<uuid>", "MIG-<uuid>", or empty for the host device. */
    uint64_t id;   /* A client may reuse its mapping while this stays the same. */
} gputask_export;

/* As gputask_acquire(), but lends a named buffer's device memory to a program that has its own CUDA
 * context. That must finish its work on it before gputask_release(). */
gputask_status gputask_acquire_device(gputask_client *client, gputask_buffer buffer,
                                      gputask_mode mode, gputask_export *memory);
gputask_status gputask_acquire_device_begin(gputask_client *client, gputask_buffer buffer,
                                            gputask_mode mode, gputask_export *memory,
                                            gputask_ticket *ticket);

/* ---- Arguments: make them with the functions below ---- */

typedef enum gputask_arg_kind {
    GPUTASK_ARG_SCALAR = 1,
    GPUTASK_ARG_BUFFER = 2, /* The buffer's address. A token is never passed. */
    GPUTASK_ARG_STRUCT = 3,
    GPUTASK_ARG_FIELD = 4,  /* A buffer's address, stored into the struct before it. */
    GPUTASK_ARG_ACCESS = 5, /* An access that is not passed. */
} gputask_arg_kind;

/* With a union in it, or memset(), GCC takes many times as long to make one. */
typedef struct gputask_arg {
    uint8_t kind;
    uint8_t type;      /* Of a scalar. */
    uint8_t mode;      /* Of an access. */
    uint8_t reduction; /* With GPUTASK_REDUCE. */
    uint32_t variable; /* From 1: a scalar that each run of a plan may set. */
    const char *name;  /* In a map's body. */
    uint64_t scalar;   /* Its bytes come first. */
    const void *bytes; /* Of a struct. */
    gputask_buffer buffer;
    uint64_t first;  /* The element that the address points to. */
    uint64_t extent; /* A struct's size, or a field's offset in it. */
} gputask_arg;

#ifndef __cplusplus
/* The array and its length, for the last two parameters of a launch or a map. */
#define GPUTASK_ARGS(...)                                                                          \
    (const gputask_arg[]){__VA_ARGS__},                                                            \
        sizeof((const gputask_arg[]){__VA_ARGS__}) / sizeof(gputask_arg)
#endif

static inline gputask_arg gputask_arg_of(gputask_arg_kind kind)
{
    gputask_arg arg = {(uint8_t)kind, 0, 0, 0, 0, NULL, 0, NULL, {0}, 0, 0};
    return arg;
}

/* `size` is that of `type`. */
static inline gputask_arg gputask_scalar(gputask_type type, const void *value, size_t size)
{
    gputask_arg arg = gputask_arg_of(GPUTASK_ARG_SCALAR);
    uint64_t scalar = 0;
    memcpy(&scalar, value, size < sizeof scalar ? size : sizeof scalar);
    arg.type = (uint8_t)type;
    arg.scalar = scalar;
    return arg;
}

#define GPUTASK_DEFINE_SCALAR(name, c_type, type)                                                  \
    static inline gputask_arg gputask_##name(c_type value)                                         \
    {                                                                                              \
        return gputask_scalar(type, &value, sizeof value);                                         \
    }
GPUTASK_DEFINE_SCALAR(i8, int8_t, GPUTASK_I8)
GPUTASK_DEFINE_SCALAR(i16, int16_t, GPUTASK_I16)
GPUTASK_DEFINE_SCALAR(i32, int32_t, GPUTASK_I32)
GPUTASK_DEFINE_SCALAR(i64, int64_t, GPUTASK_I64)
GPUTASK_DEFINE_SCALAR(u8, uint8_t, GPUTASK_U8)
GPUTASK_DEFINE_SCALAR(u16, uint16_t, GPUTASK_U16)
GPUTASK_DEFINE_SCALAR(u32, uint32_t, GPUTASK_U32)
GPUTASK_DEFINE_SCALAR(u64, uint64_t, GPUTASK_U64)
GPUTASK_DEFINE_SCALAR(f32, float, GPUTASK_F32)
GPUTASK_DEFINE_SCALAR(f64, double, GPUTASK_F64)
GPUTASK_DEFINE_SCALAR(boolean, bool, GPUTASK_BOOL)
#undef GPUTASK_DEFINE_SCALAR

static inline gputask_arg gputask_access(gputask_buffer buffer, gputask_mode mode)
{
    gputask_arg arg = gputask_arg_of(GPUTASK_ARG_BUFFER);
    arg.mode = (uint8_t)mode;
    arg.buffer = buffer;
    return arg;
}

static inline gputask_arg gputask_read(gputask_buffer buffer)
{
    return gputask_access(buffer, GPUTASK_READ);
}

static inline gputask_arg gputask_write(gputask_buffer buffer)
{
    return gputask_access(buffer, GPUTASK_WRITE);
}

static inline gputask_arg gputask_rw(gputask_buffer buffer)
{
    return gputask_access(buffer, GPUTASK_RW);
}

static inline gputask_arg gputask_accumulate(gputask_buffer buffer)
{
    return gputask_access(buffer, GPUTASK_ACCUMULATE);
}

static inline gputask_arg gputask_reduce(gputask_buffer buffer, gputask_reduction reduction)
{
    gputask_arg arg = gputask_access(buffer, GPUTASK_REDUCE);
    arg.reduction = (uint8_t)reduction;
    return arg;
}

/* Passes the address of element `first`. The access still covers the whole buffer. */
static inline gputask_arg gputask_at(gputask_arg access, uint64_t first)
{
    access.first = first;
    return access;
}

/* Declares an access without passing it. */
static inline gputask_arg gputask_also(gputask_arg access)
{
    access.kind = GPUTASK_ARG_ACCESS;
    return access;
}

/* Passes a struct by value. The launch copies it. */
static inline gputask_arg gputask_struct(const void *bytes, size_t size)
{
    gputask_arg arg = gputask_arg_of(GPUTASK_ARG_STRUCT);
    arg.bytes = bytes;
    arg.extent = size;
    return arg;
}

/* Puts a buffer's address at `offset` in the struct that precedes it in the list. */
static inline gputask_arg gputask_field(size_t offset, gputask_arg access)
{
    access.kind = GPUTASK_ARG_FIELD;
    access.extent = offset;
    return access;
}

/* Gives a scalar or a buffer its name in a map's body. */
static inline gputask_arg gputask_as(const char *name, gputask_arg arg)
{
    arg.name = name;
    return arg;
}

/* Makes a scalar the plan's variable `number`, from 1. Runs that do not set it use this value. */
static inline gputask_arg gputask_variable(uint32_t number, gputask_arg scalar)
{
    scalar.variable = number;
    return scalar;
}

/* ---- Modules and kernels ---- */

/* Opens CUDA source (.cu), .ptx, .cubin or .fatbin. The files that a source includes in quotes are
 * read now and travel with it. `options` are compiler flags ending in NULL, or NULL. */
gputask_status gputask_module_open(gputask_client *client, const char *path,
                                   const char *const *options, gputask_module *module);
/* The same from memory. `name` gives the format by its ending, stands in messages, and is where
 * included files are looked for. */
gputask_status gputask_module_create(gputask_client *client, const char *name, const void *data,
                                     size_t size, const char *const *options,
                                     gputask_module *module);

typedef struct gputask_header {
    const char *name; /* Relative to the module's directory, without "." or needless "..". */
    const void *data;
    size_t size;
} gputask_header;

/* The same with the included files given, so that none is read. */
gputask_status gputask_module_create_with(gputask_client *client, const char *name,
                                          const void *data, size_t size,
                                          const gputask_header *headers, size_t header_count,
                                          const char *const *options, gputask_module *module);
/* Ends the handles of its kernels too. Tasks added earlier still finish. */
gputask_status gputask_module_destroy(gputask_client *client, gputask_module module);
/* `name` is a C++ name such as "step<float, 256>" for source, and the exact symbol otherwise. The
 * kernel compiles in the background: a failure is that of the batch. */
gputask_status gputask_kernel_get(gputask_client *client, gputask_module module, const char *name,
                                  gputask_kernel *kernel);

/* In `grid` and `block`, a second or third size of 0 means 1. A first `grid` size of 0 runs
 * nothing. */
typedef struct gputask_geometry {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_memory; /* Dynamic, in bytes. */
    uint32_t flags;
} gputask_geometry;

enum { GPUTASK_COOPERATIVE = 1 << 0 /* The blocks may wait for each other. */ };

/* Enough blocks of `block` threads to cover `threads`. */
static inline gputask_geometry gputask_threads(uint64_t threads, uint32_t block)
{
    uint64_t blocks = block ? threads / block + (threads % block != 0) : 1;
    gputask_geometry geometry = {
        {blocks < UINT32_MAX ? (uint32_t)blocks : UINT32_MAX, 1, 1}, {block, 1, 1}, 0, 0};
    return geometry;
}

gputask_status gputask_launch(gputask_client *client, gputask_kernel kernel,
                              gputask_geometry geometry, const gputask_arg *args, size_t count);

/* Runs `body`, which is CUDA C, once for each index i, j, k of the buffers that it writes; with
 * none, of the arrays that it reads. It sees the arguments that gputask_as() has named. */
gputask_status gputask_map(gputask_client *client, const char *body, const gputask_arg *args,
                           size_t count);
/* The same over `rank` sizes, at most 8. The body has each index as gputask_index[d] too. */
gputask_status gputask_map_over(gputask_client *client, uint32_t rank, const uint64_t *sizes,
                                const char *body, const gputask_arg *args, size_t count);

/* ---- Linear algebra on f32 and f64 matrices. A vector serves as one column. ---- */

enum {
    GPUTASK_TRANSPOSE_A = 1 << 0,
    GPUTASK_TRANSPOSE_B = 1 << 1,
    GPUTASK_RIGHT = 1 << 2,
};

/* c = alpha op(a) op(b) + beta c */
gputask_status gputask_gemm(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            gputask_buffer b, double beta, gputask_buffer c);
/* The lower triangle of c = alpha op(a) op(a)' + beta c */
gputask_status gputask_syrk(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            double beta, gputask_buffer c);
/* b = alpha inverse(op(a)) b, or alpha b inverse(op(a)) with GPUTASK_RIGHT, for the lower triangle
 * of a. */
gputask_status gputask_trsm(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            gputask_buffer b);
/* Replaces the lower triangle of a by its Cholesky factor, and leaves the rest. */
gputask_status gputask_potrf(gputask_client *client, gputask_buffer a);
/* Calls a routine by its name, such as "gemm". Its scalars and its operands are each in the order
 * of the function above. Scalars that are left out at the end are 1 for alpha and 0 for beta. */
gputask_status gputask_call(gputask_client *client, const char *routine, uint32_t flags,
                            const double *scalars, size_t scalar_count,
                            const gputask_buffer *operands, size_t operand_count);

/* ---- Loops and plans ----
 * Between a begin and its end, tasks are recorded. Uploads, downloads, acquires, destroys, submits
 * and plans may not stand there. Loops may. An end never waits. Check what a begin returns: after
 * one that is refused, the body would be added as ordinary tasks.
 *
 * A buffer that the body creates is zero again on each pass or run. It may be given a whole upload
 * there, which stores the same data each time. */

gputask_status gputask_repeat_begin(gputask_client *client, uint64_t count);
/* Runs while the one-element integer or bool `condition` is not zero, tested before each pass. A
 * condition that is still true after `limit` passes fails the loop, unless `flags` says not to. */
gputask_status gputask_while_begin(gputask_client *client, gputask_buffer condition, uint64_t limit,
                                   uint32_t flags);
enum { GPUTASK_CONTINUE_ON_LIMIT = 1 << 0 };
gputask_status gputask_loop_end(gputask_client *client);

gputask_status gputask_plan_begin(gputask_client *client);
/* Runs nothing. The batch completes once the plan's tasks are compiled and checked. */
gputask_status gputask_plan_end(gputask_client *client, gputask_plan *plan);

typedef struct gputask_binding {
    gputask_buffer recorded;
    gputask_arg value;
} gputask_binding;

/* For one run, `buffer` takes the place of `recorded`, whose type and shape it has. */
static inline gputask_binding gputask_bind(gputask_buffer recorded, gputask_buffer buffer)
{
    gputask_binding binding = {recorded, gputask_rw(buffer)};
    return binding;
}

/* For one run, variable `number` is `scalar`, which has its type. */
static inline gputask_binding gputask_set(uint32_t number, gputask_arg scalar)
{
    gputask_binding binding = {{0}, gputask_variable(number, scalar)};
    return binding;
}

gputask_status gputask_plan_run(gputask_client *client, gputask_plan plan,
                                const gputask_binding *bindings, size_t count);
gputask_status gputask_plan_destroy(gputask_client *client, gputask_plan plan);

/* ---- Batches and tickets ---- */

/* Names the next task or loop, in errors and profiles. */
gputask_status gputask_label(gputask_client *client, const char *label);
/* Of the tasks added from now on. A loop or a plan runs at one priority. */
gputask_status gputask_priority_set(gputask_client *client, gputask_priority priority);

/* One step on the device. Times count from the start of the first. */
typedef struct gputask_span {
    const char *name; /* Its label or kernel, or such as "copy", "transfer" or "zero". */
    uint32_t stream;
    uint64_t start_ns, end_ns;
} gputask_span;

/* Called from within the library before the step's batch completes. It must not use the client. */
typedef void gputask_tracer(void *context, const gputask_span *span);
/* Times all that the client launches from now on, which then runs as under GPUTASK_STREAM. */
gputask_status gputask_trace(gputask_client *client, gputask_tracer *tracer, void *context);

/* Gets what the client's kernels print, with no NUL after it. `is_error` is set for the message of
 * a failed assert. Called from within the library before the kernel's batch completes. It must not
 * use the client. */
typedef void gputask_printer(void *context, bool is_error, const char *text, size_t size);
/* With NULL, as at first, the text goes to stdout or stderr. */
gputask_status gputask_printer_set(gputask_client *client, gputask_printer *printer, void *context);

/* For a language binding: writes where the program is calling from, such as "train.py:12", into
 * `place`, which has `size` bytes. It must not use the client. */
typedef void gputask_locator(void *context, char *place, size_t size);
/* The locator is called for each module, and for each map that is new to the client. Their compile
 * errors then name that place. It makes no difference to the cache of compiled code. */
gputask_status gputask_locator_set(gputask_client *client, gputask_locator *locator, void *context);

/* Closes the open batch. Take its ticket once, by gputask_wait() or gputask_poll(). With NULL for
 * `ticket`, the next gputask_sync() reports its failure. */
gputask_status gputask_submit(gputask_client *client, gputask_ticket *ticket);
/* Returns the batch's first failure in program order, or GPUTASK_OK. Returns GPUTASK_AGAIN when
 * `timeout_ms` is over; the ticket is still good then, as after GPUTASK_INTERRUPTED or
 * GPUTASK_DEADLOCK. A call that was refused with those two fails its batch as GPUTASK_CANCELLED. */
gputask_status gputask_wait(gputask_client *client, gputask_ticket ticket, int timeout_ms);
/* Submits without a ticket, waits for all batches so submitted, and returns their first failure. */
gputask_status gputask_sync(gputask_client *client);
/* Waits until every call so far has been sent, and the daemon has room for another. The data of
 * uploads may be reused then. Tasks need not start before their submit. Returns GPUTASK_AGAIN when
 * `timeout_ms` is over. */
gputask_status gputask_flush(gputask_client *client, int timeout_ms);
/* For a caller that makes one endless wait out of many short ones, so that other threads can use
 * the client in between. While `sliced`, waits with a time-out can return GPUTASK_DEADLOCK too, and
 * do not spin. */
gputask_status gputask_waits_sliced(gputask_client *client, bool sliced);
/* Fails the open batch with GPUTASK_CANCELLED and `reason`, as a refused call does. A loop or a
 * plan that is being recorded fails whole, and must still be ended. */
gputask_status gputask_refuse(gputask_client *client, const char *reason);
/* Drops the batch's tasks that have not reached the device, and stops its loops. The ticket still
 * completes. */
gputask_status gputask_cancel(gputask_client *client, gputask_ticket ticket);
/* The same for every batch, the open one too. */
gputask_status gputask_cancel_all(gputask_client *client);

/* Becomes readable when gputask_poll() has something to do. Other calls may take that news first,
 * so call gputask_poll() until GPUTASK_AGAIN before sleeping. */
int gputask_fd(const gputask_client *client);
/* Never waits. Takes one completed ticket and returns its result, or GPUTASK_AGAIN if there is
 * none. A failure of the connection with no ticket left sets `*ticket` to no handle. */
gputask_status gputask_poll(gputask_client *client, gputask_ticket *ticket);

#ifdef __cplusplus
}
#endif

#endif
