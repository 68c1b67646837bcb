/* What a shared object from the host compiler and its loader agree on. Both C and C++ read this,
 * and it includes nothing. */
#ifndef GPUTASK_HOST_ABI_H
#define GPUTASK_HOST_ABI_H

struct gputask_index {
    unsigned x, y, z;
};

/* Where in its grid a running thread is. */
struct gputask_place {
    struct gputask_index thread, block, block_size, grid_size;
};

struct gputask_entry {
    const char *name; /* NULL ends the list. */
    void (*run_block)(struct gputask_place *place, const unsigned char *values);
    unsigned parameter_count;
    const unsigned *parameter_sizes;
};

/* The object's variable `gputask_exported`. */
struct gputask_exports {
    const struct gputask_entry *entries;
    /* Set by the loader, which keeps the thread-local state so that no module needs any. */
    struct gputask_place *(*place)(void);
};

#endif
