/* A job as one list of steps: its inputs, then its tasks, then its outputs. */
#ifndef CLI_DRAWING_STEPS_H
#define CLI_DRAWING_STEPS_H

#include "client/job/job.h"

enum step_kind { STEP_INPUT, STEP_TASK, STEP_TEST /* Of a while. */, STEP_OUTPUT };

struct use {
    size_t buffer;
    gputask_mode mode; /* Never GPUTASK_REDUCE, which is a write. */
};

struct step {
    enum step_kind kind;
    const char *title;
    const char *detail;
    size_t loop; /* The innermost. */
    size_t first_use, use_count;
};

struct loop {
    const char *title;
    size_t parent;
    size_t first_step, end_step; /* With those of the loops inside it. */
};

struct steps {
    const struct job *job;
    VECTOR(struct step) list;
    VECTOR(struct use) uses;
    VECTOR(struct loop) loops; /* As they begin. Loop 0 is the job; no other is empty. */
    struct pool pool;
};

void steps_build(struct steps *steps, const struct job *job);
void steps_free(struct steps *steps);

#endif
