/* The thread that queries the driver while work is in flight. CUDA need not advance work that
 * nobody asks about, and a fault shows only in the result of a call. */
#ifndef CUDA_WATCHER_H
#define CUDA_WATCHER_H

#include "daemon/device/cuda/gpu.h"

/* A stream, as the watcher sees it. */
struct watch {
    CUstream stream;
    _Atomic uint64_t issued;         /* Rises after each call that puts work on the stream. */
    const _Atomic uint64_t *reached; /* While this rises, no query is needed. */

    uint64_t finished; /* A value of `issued` that a query found done. */
    uint64_t last_reached;
    struct watch *prev, *next;
};

struct watcher;

struct watcher *watcher_start(struct gpu *gpu, struct error *error);
void watcher_stop(struct watcher *watcher);
/* These two may wait for the driver. */
void watcher_add(struct watcher *watcher, struct watch *watch);
void watcher_remove(struct watcher *watcher, struct watch *watch);
/* Makes it poll until all streams are idle. This costs one load, unless it was about to sleep. */
void watcher_wake(struct watcher *watcher);

#endif
