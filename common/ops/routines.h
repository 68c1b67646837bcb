/* Routines are the library operations that a device provides, such as gemm.
 *
 * routines.def has one row for each. The protocol, the C library, Python, job files and the engine
 * all work from that row, and know no routine by name. Only the devices have code for each. */
#ifndef COMMON_OPS_ROUTINES_H
#define COMMON_OPS_ROUTINES_H

#include "common/error.h"

enum routine_id {
#define ROUTINE(name, ...) ROUTINE_##name,
#include "common/ops/routines.def"
#undef ROUTINE
    ROUTINE_COUNT
};

/* Raise these when a row needs more. */
enum { ROUTINE_MAX_OPERANDS = 3, ROUTINE_MAX_SCALARS = 2, ROUTINE_MAX_FLAGS = 2 };

/* The element type and the sizes of one call. The operands' `sizes` say what m, n and k measure. */
struct routine_shape {
    gputask_type type;
    int32_t m, n, k;
};

/* One run of a routine's check. */
struct routine_check {
    const gputask_layout *const *operands;
    uint32_t flags;
    struct routine_shape shape; /* Set if it passes. */
    struct error *error;        /* Set if it fails. */
    /* More about a failure, so that a job file can point at the operand and use its own names. */
    struct routine_mismatch {
        enum { MISMATCH_OTHER, MISMATCH_TYPES, MISMATCH_SHAPE } kind;
        size_t operand; /* For MISMATCH_SHAPE: this one must be rows by columns. */
        int32_t rows, columns;
        bool transposed;
    } mismatch;
};

/* Each of the three lists ends at the first entry without a name. */
struct routine {
    const char *name;
    const char *help;
    struct routine_operand {
        const char *name;
        gputask_mode mode;
        const char *sizes; /* "mk" means that it has m times k elements. */
    } operands[ROUTINE_MAX_OPERANDS];
    struct routine_scalar {
        const char *name;
        double default_value;
        bool scales_result; /* It multiplies the old result, which is not read if it is 0. */
    } scalars[ROUTINE_MAX_SCALARS];
    /* A flag is off by default. Users set it to true or false, or to one of its two words. */
    struct routine_flag {
        const char *name;
        uint32_t bit;
        const char *words[2]; /* For off and for on, or NULL. */
    } flags[ROUTINE_MAX_FLAGS];
    bool (*check)(struct routine_check *check); /* Of the operands' types and shapes. */
    /* For a routine whose success only the device can tell. The device stores a status, and one
     * that is not 0 fails the task with the message `before`, the status, `after`. */
    struct {
        const char *before, *after;
    } failure;
};

extern const struct routine routines[ROUTINE_COUNT];

/* NULL if there is none of that name. */
const struct routine *routine_find(const char *name);
size_t routine_operand_count(const struct routine *routine);
size_t routine_scalar_count(const struct routine *routine);
size_t routine_flag_count(const struct routine *routine);

bool routine_check_flags(const struct routine *routine, uint32_t flags, struct error *error);
/* Checks all of a call: the number of operands, the flags, and the types and shapes. */
bool routine_check(const struct routine *routine, const gputask_layout *const *operands,
                   size_t count, uint32_t flags, struct routine_shape *shape, struct error *error);

/* Whether it is a matrix or a vector of f32 or f64. */
bool layout_is_matrix(const gputask_layout *layout);

static inline bool routine_has_status(const struct routine *routine)
{
    return routine->failure.before;
}

/* True for a status of 0. Otherwise it says what the status means. */
bool routine_check_status(const struct routine *routine, int32_t status, struct error *error);

#endif
