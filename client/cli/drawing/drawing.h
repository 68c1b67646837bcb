/* Draws a job: its steps are folded into boxes, joined by arrows, and written for Graphviz. */
#ifndef CLI_DRAWING_DRAWING_H
#define CLI_DRAWING_DRAWING_H

#include <stdio.h>

#include "client/job/job.h"

/* steps.c: a job as one list of steps: its inputs, then its tasks, then its outputs. */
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
    size_t group; /* As in fused_groups(). */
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

/* fused.c: for each task, a number that it shares with the maps that it can be fused with, or 0.
 * Free it. */
size_t *fused_groups(const struct job *job);

/* boxes.c: folds steps into few enough boxes to read, keeping as much apart as that allows. */

/* What the steps of one box have in common. Their titles are alike if only numbers differ. */
enum folding {
    FOLD_NOTHING,
    FOLD_PARALLEL, /* Like titles, one loop, and as long a chain of steps before them. */
    FOLD_ALIKE,    /* Like titles and one loop. Arrows between such boxes may form cycles. */
    FOLD_RUNS,     /* They follow each other in the file. Loops are not shown. */
};

enum { BOXES_LEAST = 3 /* For inputs, tasks and outputs. */, BOXES_MOST = 2000 };

struct box {
    enum step_kind kind;
    size_t loop;
    size_t first_step, last_step;
    size_t count; /* Of its steps. In a run, the test of a while is not counted. */
};

struct boxes {
    enum folding folding;
    VECTOR(struct box) list; /* In the order of their first steps. */
    size_t *of_step;
};

void boxes_build(struct boxes *boxes, const struct steps *steps, size_t most);
void boxes_free(struct boxes *boxes);
/* Returns the title with # for each number, to free(). */
char *title_pattern(const char *title);

/* arrows.c: what orders the boxes of a drawing. */
enum arrow_kind {
    ARROW_DATA,    /* The head reads what the tail has written. */
    ARROW_ORDER,   /* The head only has to wait. */
    ARROW_CARRIED, /* The head reads what the tail has written in the loop's pass before. */
};

enum { ARROW_NAMES = 3 };

struct arrow {
    size_t tail, head;
    enum arrow_kind kind;
    size_t buffers[ARROW_NAMES]; /* Those that it carries: the first few. */
    size_t buffer_count;
    bool has_more;
};

struct arrows {
    VECTOR(struct arrow) list;
    bool thinned; /* Data arrows that others imply are left out, as order arrows always are. */
};

void arrows_build(struct arrows *arrows, const struct steps *steps, const struct boxes *boxes);
void arrows_free(struct arrows *arrows);

/* dot.c: a job's drawing in the language of Graphviz. */
void dot_write(FILE *out, const struct job *job, size_t most_boxes);

#endif
