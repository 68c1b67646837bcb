/* What the engine and the loader of modules tell each other. */
#ifndef ENGINE_CODE_H
#define ENGINE_CODE_H

#include "daemon/device/device.h"
#include "daemon/device/headers/gputask/parameter.h"

/* What samples have shown of how long a kernel takes, whichever client launched it. */
struct timing {
    uint64_t brief_blocks; /* Grids of up to this many blocks are brief. */
    uint64_t long_blocks;  /* Grids of at least this many are not; 0 if none is known. */
    bool slow;
    bool outlier;     /* The last sample was long, though it should have been brief. */
    uint64_t sampled; /* A key for the work and the grid that were sampled last. */
};

/* A loaded kernel. It must stay at its address until its module has been unloaded. */
struct code {
    const struct device_function *function;
    const struct gputask_parameter *parameters;
    size_t parameter_count; /* If that is less than the function's, they tell nothing. */
    /* Ends one use. The module stays loaded while any of its kernels is in use. */
    void (*release)(const struct code *code);
    struct timing timing; /* The loader zeroes it, and the engine fills it in. */
};

/* Some modules that are to be unloaded, none of whose kernels is in use. */
struct unloading {
    bool used_by_live_clients;
    void (*unload)(struct unloading *unloading); /* Called on the thread pool. */
    void (*done)(struct unloading *unloading);   /* Called on the loop, after that. */
};

#endif
