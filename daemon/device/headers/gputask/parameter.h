/* What is known of a kernel's parameter. Both C and C++ read this, and it includes nothing. */
#ifndef GPUTASK_PARAMETER_H
#define GPUTASK_PARAMETER_H

enum {
    GPUTASK_VALUE_OTHER, /* A struct, or a type that is not known. */
    GPUTASK_VALUE_NUMBER,
    GPUTASK_VALUE_POINTER,
    GPUTASK_MAX_FIELD_RUNS = 32
};

/* A parameter, or a pointer within one that is a struct. */
struct gputask_value {
    /* A bit for each gputask_type that it holds or, for a pointer, points to. 0 if not known. */
    unsigned short types;
    unsigned char kind;
    unsigned char read_only; /* The kernel stores nothing through it. */
};

/* Neighbouring pointers in a struct. Only those to const are joined. */
struct gputask_field_run {
    struct gputask_value value;
    unsigned short offset, count;
};

struct gputask_parameter {
    struct gputask_value whole;
    unsigned short field_count;
    struct gputask_field_run fields[GPUTASK_MAX_FIELD_RUNS];
};

#endif
