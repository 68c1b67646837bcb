/* What the engine needs of a device. Every decision is made above this table.
 *
 * One thread calls it, and no call waits for the device or the driver, except those marked
 * "blocks", which may be called from any thread at any time. Calls that take a stream only enqueue,
 * and copy what they are given. The engine checks a launch before it gets here, so a failure of
 * enqueued work is the end of the device: poll() reports it. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "common/error.h"
#include "common/ops/routines.h"
#include "daemon/device/loop.h"

/* Of device memory, or of host memory that host_register() was given. */
typedef uint64_t device_address;

struct device_stream;
struct device_event;
struct device_graph;
struct device_module;

/* Takes the text of a binary module's printf and assert, on any thread. */
struct device_printer {
    void (*print)(void *context, bool is_error, const char *text, size_t size);
    void *context;
    bool has_printf;
};

/* A device extends this with what it needs. It lives as long as its module. */
struct device_function {
    uint32_t parameter_count;
    const uint32_t *parameter_sizes;
    uint32_t max_threads; /* In a block. */
    uint32_t max_shared_memory;
    uint32_t required_block[3]; /* Zeros if any will do. */
    uint32_t cluster[3];        /* The grid is a multiple of this; zeros if it has none. */
    bool dependent_launch; /* It begins by waiting for the kernel before it, so it may be launched
                              early. */
    bool guarded;          /* Its ops may have a guard. */
    const struct device_printer *printer;   /* If it may call the driver's printf; else NULL. */
    const struct device_function *sequence; /* See common/sequence.h. NULL if it has none. */
};

enum device_op_kind {
    DEVICE_KERNEL,
    DEVICE_COPY,
    DEVICE_FILL,
    DEVICE_CALL, /* On a stream only, as are cooperative kernels and those with clusters or a
                    printer. */
    DEVICE_JOIN, /* Does nothing, in order. */
};

/* A call that has passed its routine's check. Arrays are dense and row-major. The result is not
 * empty, but an input may be. */
struct device_call {
    enum routine_id routine;
    uint32_t flags;
    struct routine_shape shape;
    double scalars[ROUTINE_MAX_SCALARS]; /* These two are in the order of the routine's row. */
    device_address operands[ROUTINE_MAX_OPERANDS];
    int32_t *status; /* Registered. Only for a routine that has a status. */
};

/* Memory that an op touches, for a device that checks the order it is given. */
struct device_range {
    device_address start;
    uint64_t size;
    gputask_mode mode; /* Read, write or accumulate. */
};

/* No op is empty: grids, sizes and counts are at least 1. */
struct device_op {
    enum device_op_kind kind;
    uint32_t range_count; /* 0 unless the device wants ranges. */
    const struct device_range *ranges;
    /* 0, or a 32-bit word of device memory. If that is set at its turn, the op does nothing. Calls
     * and copies that involve the host have none. */
    device_address guard;
    union {
        struct {
            const struct device_function *function;
            gputask_geometry geometry;
            uint32_t size;
            const unsigned char *values; /* The parameters, without padding or alignment. */
        } kernel;
        struct {
            device_address to, from;
            uint64_t size;
            /* It is small, and no other kernel will be running. A GPU then copies sooner with a
             * kernel than with a copy engine. */
            bool by_kernel;
        } copy; /* In a graph, between device memory only, unless it is `by_kernel`. */
        struct {
            device_address to; /* Device memory. */
            uint64_t count;
            uint64_t element;
            uint32_t element_size; /* 1, 2, 4 or 8. */
        } fill;
        struct device_call call;
    };
};

/* A node comes after its predecessors. */
struct device_node {
    const struct device_op *op;
    uint32_t predecessor_count;
    const uint32_t *predecessors;
    bool dependent_launch; /* It is a kernel whose function allows that, through all updates. */
};

/* Gives a node another op of the same kind, from this launch on. A kernel's function may change. */
struct device_update {
    uint32_t node;
    const struct device_op *op;
};

struct device;

struct device_ops {
    /* Blocks. Streams, events and graphs are destroyed first. */
    void (*close)(struct device *device);
    /* Keeps unfinished work moving; called often while there is any. False once the device has
     * failed. */
    bool (*poll)(struct device *device, struct error *error);

    /* `size` is a multiple of the granularity. The contents are undefined, and an unmapped gap
     * follows. These three may take a fraction of a millisecond. */
    bool (*memory_map)(struct device *device, uint64_t size, device_address *address,
                       struct error *error);
    /* The same for memory that lives while any process has it mapped or holds `*fd`. If that is -1,
     * the memory is new and `*fd` becomes the caller's. `size` is a multiple of `shared_grain`. */
    bool (*memory_share)(struct device *device, uint64_t size, int *fd, device_address *address,
                         struct error *error);
    void (*memory_unmap)(struct device *device, device_address address, uint64_t size);
    /* Both block. The memory's address on the device is that on the host. */
    bool (*host_register)(struct device *device, void *memory, uint64_t size, struct error *error);
    void (*host_unregister)(struct device *device, void *memory);

    /* These block. An image is a binary module whose headers have been checked against its size, or
     * what the device's compiler made. A NUL follows it. */
    struct device_module *(*module_load)(struct device *device, const void *image, size_t size,
                                         struct error *error);
    const struct device_function *(*function_find)(struct device *device,
                                                   struct device_module *module, const char *symbol,
                                                   struct error *error);
    /* Blocks. Stores an address in a variable of a module whose kernels have not run yet. */
    bool (*module_set)(struct device *device, struct device_module *module, const char *symbol,
                       device_address address, struct error *error);
    /* For a binary module that may print, before any of its kernels is found. What one has printed
     * arrives before the next signal on its stream. */
    void (*module_capture)(struct device *device, struct device_module *module,
                           const struct device_printer *printer);
    /* Blocks. Comes after a signal has shown its kernels to be done, and after the destruction of
     * the graphs that have had them. Closing the device unloads the rest. */
    void (*module_unload)(struct device *device, struct device_module *module);
    /* Blocks. Comes before the first DEVICE_CALL. */
    bool (*routines_load)(struct device *device, struct error *error);
    /* How many such blocks a cooperative launch may have. */
    uint64_t (*resident_blocks)(struct device *device, const struct device_function *function,
                                uint32_t threads, uint32_t shared_memory);

    /* The creating calls return NULL only for want of host memory. An object is destroyed only
     * after a signal has shown that all work on it is done. */
    struct device_stream *(*stream_create)(struct device *device, gputask_priority priority);
    void (*stream_destroy)(struct device_stream *stream);
    /* Gives back the memory that an idle stream keeps from past work. NULL if that is little. */
    void (*stream_trim)(struct device_stream *stream);
    void (*run)(struct device_stream *stream, const struct device_op *op);
    /* Once the stream's earlier work is done and visible, reached() returns at least `value`.
     * Values rise. */
    void (*signal)(struct device_stream *stream, uint64_t value);
    uint64_t (*reached)(struct device_stream *stream);

    /* An event is recorded again only after a signal has shown that all waits for it are over. */
    struct device_event *(*event_create)(struct device *device, bool timed);
    void (*event_destroy)(struct device *device, struct device_event *event);
    void (*record)(struct device_stream *stream, struct device_event *event);
    void (*wait)(struct device_stream *stream, struct device_event *event);
    /* Between two timed events that a signal has shown to be past. */
    uint64_t (*elapsed_ns)(struct device *device, struct device_event *start,
                           struct device_event *end);

    /* A graph has at least one node. It moves to another stream only after a signal has shown its
     * launches to be done. It runs at its stream's priority. */
    struct device_graph *(*graph_create)(struct device *device, const struct device_node *nodes,
                                         uint32_t count);
    void (*graph_destroy)(struct device *device, struct device_graph *graph);
    void (*graph_launch)(struct device_stream *stream, struct device_graph *graph,
                         const struct device_update *updates, uint32_t count);
};

/* A device extends this with what it needs. */
struct device {
    const struct device_ops *ops;
    char target[16]; /* What to compile for: "host", or such as "sm_90". */
    uint64_t memory_total;
    uint64_t granularity, shared_grain;
    char uuid[48]; /* As in its description. */
    uint32_t multiprocessors;
    uint32_t max_grid[3];
    uint32_t max_block[3];
    uint32_t max_shared_memory;              /* Bytes for one block, static and dynamic together. */
    const struct device_function *loop_test; /* One thread, given a device_loop_test. */
    bool wants_ranges;
    /* Whether to watch reached() in a busy loop. If not, the device calls wake(), from any thread,
     * when a signal is reached or it fails. The opener sets those two before it makes a stream. */
    bool polled;
    void (*wake)(void *context);
    void *wake_context;
};

struct device_description {
    char name[16]; /* "host" or "cuda:N" */
    char uuid[48]; /* "GPU-...", "MIG-...", or empty. */
    char model[96];
    char unusable[256]; /* Why it cannot run tasks, or empty. Other programs may still use it. */
    bool one_process;   /* It is in exclusive-process mode. */
    uint32_t multiprocessors; /* Of a GPU. */
    uint64_t memory_total;
};

enum { MAX_GPUS = 64 };

/* The GPUs that CUDA would use, in its order. Fails, saying why, if there is none: with
 * GPUTASK_NOT_FOUND if the cause may just be that the machine has none. */
bool device_list_gpus(struct device_description *list, size_t capacity, size_t *count,
                      struct error *error);
void device_describe_host(struct device_description *description);
/* By a description's name. Test and benchmark workers link their own. */
struct device *device_open(const char *name, struct error *error);

#endif
