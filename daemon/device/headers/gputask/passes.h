/* What the engine and a loop kernel tell each other. Both C and C++ read this, and it includes
 * nothing. */
#ifndef GPUTASK_PASSES_H
#define GPUTASK_PASSES_H

/* In host memory. The kernel fills it in as it ends. */
struct gputask_passes_run {
    unsigned long long passes;
    unsigned ended;   /* It has found the loop's condition false. */
    unsigned gave_up; /* It cannot run the next pass. */
};

/* The kernel's first parameter. The addresses of buffers follow, and then scalars of 8 bytes. */
struct gputask_passes {
    unsigned long long most;
    unsigned long long state;  /* The address of zeroed device memory, for this launch alone. */
    unsigned long long spare;  /* That of more, which is not zeroed; or 0. */
    unsigned long long result; /* That of a gputask_passes_run. */
    /* For a bad subscript: the address of the report, and the site of the loop itself. */
    unsigned long long report, site;
};

#endif
