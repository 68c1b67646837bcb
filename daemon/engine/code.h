/* What the engine and the loader of modules tell each other. */
#ifndef ENGINE_CODE_H
#define ENGINE_CODE_H

#include "daemon/device/device.h"
#include "daemon/device/headers/gputask/parameter.h"

/* A loaded kernel. */
struct code {
    const struct device_function *function;
    const struct gputask_parameter *parameters;
    size_t parameter_count; /* If that is less than the function's, they tell nothing. */
    /* Ends one use. The module stays loaded while any of its kernels is in use. */
    void (*release)(const struct code *code);
};

/* Some modules that are to be unloaded, none of whose kernels is in use. */
struct unloading {
    const struct device_function *const *functions;
    size_t function_count;
    bool used_by_live_clients;
    void (*unload)(struct unloading *unloading); /* Called on the thread pool. */
    void (*done)(struct unloading *unloading);   /* Called on the loop, after that. */
};

#endif
