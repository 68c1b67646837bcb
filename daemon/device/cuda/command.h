/* What the engine's thread asks of a stream, and how a launcher carries it out. */
#ifndef CUDA_COMMAND_H
#define CUDA_COMMAND_H

#include "daemon/device/cuda/launcher.h"
#include "daemon/device/cuda/routines.h"
#include "daemon/device/cuda/watcher.h"

/* In host memory that the GPU writes. */
struct progress {
    alignas(CACHE_LINE) _Atomic uint64_t reached;
    _Atomic uint64_t finished; /* A value of the stream's `issued` up to which all is done. */
};

struct device_stream {
    struct gpu *gpu;
    struct launchers *launchers;
    struct watcher *watcher;
    struct progress *progress;
    int priority; /* As CUDA counts. */
    struct lane lane;

    /* The rest belongs to the launcher that has the lane. */
    struct watch watch;
    uint64_t marked; /* The last value that was sent to `finished`. */
    bool printing;   /* Its first command is a kernel that has the turn to print. */
    struct routine_handles routines;
};

struct device_event {
    CUevent handle; /* Made for its first record. */
    bool timed;
    uint64_t records;                /* How many the engine asked for. */
    _Atomic uint64_t issued_records; /* How many the driver has. */
};

enum command_kind {
    COMMAND_OPEN_STREAM,
    COMMAND_RUN,
    COMMAND_SIGNAL,
    COMMAND_RECORD,
    COMMAND_WAIT,
    COMMAND_UPDATE_GRAPH,
    COMMAND_LAUNCH_GRAPH,
    COMMAND_FREE_GRAPH,
    COMMAND_FREE_EVENT,
    COMMAND_FREE_STREAM,
};

struct command {
    enum command_kind kind;
    uint64_t number; /* A signal's value, a graph's node, or how many records came before. */
    union {
        struct device_event *event;
        struct device_graph *graph;
    };
};

/* A run or an update. */
struct op_command {
    struct command head;
    struct device_op op;
    unsigned char values[];
};

lane_issue command_issue;

#endif
