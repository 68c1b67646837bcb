/* The steps of random programs, and what they do when run one at a time in plain C. */
#ifndef TESTS_LIBRARY_MODEL_H
#define TESTS_LIBRARY_MODEL_H

#include "tests/library/fixture.h"

/* A kernel may read any array as 64-bit words. Those before FACTOR are u64, and may hold anything.
 * The next three are f64 matrices that hold whole numbers, so that library calls are exact. */
enum shape { SCALAR, EMPTY, SMALL, INLINE, STAGED, LARGE, FACTOR, PRODUCT, PIVOT, TOKEN, SHAPES };

enum { PER_SHAPE = 4, SLOTS = SHAPES * PER_SHAPE, PROGRAM_CLIENTS = 3, MAX_STEPS = 96 };

/* The steps of each of ROWS, and the indices of MERGE, which are enough to go through copies. */
enum { ROW_STEPS = 3, MERGE_INDICES = 8200 };

struct array {
    enum shape shape;
    uint64_t count;
    uint64_t *words; /* Of a token: the line of the ledger that it guards. */
    uint64_t line;
    unsigned causes; /* If it is spoiled: a bit for each status that its users may fail with. */
    bool named;
    gputask_buffer handles[PROGRAM_CLIENTS];
};

enum step_kind {
    MIX, /* Kernels of kernels.cu. */
    BLEND,
    DEPOSIT,
    DECIDE,
    LOAD,
    NOTE,
    RECALL,
    MAP,
    REDUCE,
    ROWS, /* Reductions into arrays. */
    BINS,
    MERGE, /* A map that accumulates. */
    COPY,
    FILL,
    GEMM,
    POTRF,
    SAVE,
    REPEAT,
    WHILE,
};

/* Hashes of what a save must be given, in order. */
struct snapshots {
    uint64_t *hashes;
    size_t expected, received;
    struct snapshots *next;
};

struct step {
    enum step_kind kind;
    unsigned out, a, b; /* Slots. A while loop's condition is `a`. */
    uint64_t salt;
    bool variable; /* The scope may replace the salt. */
    uint64_t passes;
    bool may_fail; /* potrf gets a negative pivot; a loop, all kernels, fails at its limit. */
    size_t length; /* The steps that follow and are the loop's body. */
    struct snapshots *snapshots;
};

struct block {
    struct step steps[MAX_STEPS];
    size_t length;
};

/* What steps' slots and variables stand for in one run. */
struct scope {
    struct array *arrays[SLOTS];
    unsigned client;
    bool in_plan;
    uint64_t variable; /* 0 to leave the salts alone. */
};

uint64_t step_salt(const struct step *step, const struct scope *scope);
uint64_t hash_words(const uint64_t *words, size_t count);

/* Returns the causes of the first failure, or 0. Nothing that a loop uses may be spoiled. */
unsigned model_run(const struct step *steps, size_t length, const struct scope *scope);
/* Adds the same steps to the open batch of `gpu`. */
void steps_issue(const struct step *steps, size_t length, const struct scope *scope);

#endif
