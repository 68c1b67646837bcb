#include "client/cli/drawing/drawing.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/job/names.h"
#include "client/job/text.h"
#include "common/access.h"
#include "common/util.h"

/* A box for a run of steps says little, so more would only make the drawing longer. */
enum { MOST_RUNS = 12 };

char *title_pattern(const char *title)
{
    char *pattern = must(strdup(title));
    char *end = pattern;

    for (const char *next = title; *next; next++) {
        if (!isdigit((unsigned char)*next))
            *end++ = *next;
        else if (!isdigit((unsigned char)next[1]))
            *end++ = '#';
    }
    *end = '\0';
    return pattern;
}

/* For each step, the length of the longest chain of steps that ends in it. */
static size_t *depths_of(const struct steps *steps)
{
    struct front {
        gputask_mode mode;   /* Of the latest uses, which commute. */
        size_t before, with; /* The greatest depth before those uses, and among them. */
    } *fronts = must(calloc(steps->job->buffers.count + 1, sizeof *fronts));
    size_t *depths = must(calloc(steps->list.count + 1, sizeof *depths));

    for (size_t i = 0; i < steps->list.count; i++) {
        const struct step *step = &steps->list.items[i];
        size_t end = step->first_use + step->use_count;

        for (size_t at = step->first_use; at < end; at++) {
            const struct use *use = &steps->uses.items[at];
            struct front *front = &fronts[use->buffer];

            if (!modes_share(front->mode, use->mode))
                *front = (struct front){use->mode, front->with, front->with};
            depths[i] = MAX(depths[i], front->before);
        }
        depths[i]++;
        for (size_t at = step->first_use; at < end; at++) {
            struct front *front = &fronts[steps->uses.items[at].buffer];

            front->with = MAX(front->with, depths[i]);
        }
    }
    free(fronts);
    return depths;
}

struct grouping {
    const struct steps *steps;
    const size_t *depths;
    size_t most;
    size_t first_task, run_length;
};

static enum step_kind folded_kind(const struct step *step, enum folding folding)
{
    return folding == FOLD_RUNS && step->kind == STEP_TEST ? STEP_TASK : step->kind;
}

/* Returns text to free(), which is the same for the steps of one box. */
static char *key_of(const struct grouping *grouping, enum folding folding, size_t index)
{
    const struct step *step = &grouping->steps->list.items[index];
    enum step_kind kind = folded_kind(step, folding);

    if (folding == FOLD_NOTHING)
        return text_format("%zu", index);
    if (folding == FOLD_RUNS)
        return text_format("%d %zu", kind,
                           kind == STEP_TASK ? (index - grouping->first_task) / grouping->run_length
                                             : 0);

    bool by_depth = folding == FOLD_PARALLEL && kind != STEP_OUTPUT;
    char *pattern = title_pattern(step->title);
    char *key = text_format("%d %zu %zu %s", kind, step->loop,
                            by_depth ? grouping->depths[index] : 0, pattern);
    free(pattern);
    return key;
}

/* Whether the boxes' folding leaves few enough of them. */
static bool fold(struct boxes *boxes, const struct grouping *grouping)
{
    struct names keys = {0};
    struct pool pool = {0};

    boxes->list.count = 0;
    for (size_t i = 0; i < grouping->steps->list.count && boxes->list.count <= grouping->most;
         i++) {
        const struct step *step = &grouping->steps->list.items[i];
        char *key = key_of(grouping, boxes->folding, i);
        size_t index = boxes->list.count;

        if (names_find(&keys, key, &index)) {
            free(key);
        } else {
            names_set(&keys, pool_keep(&pool, key), index);
            VECTOR_PUSH(&boxes->list,
                        (struct box){.kind = folded_kind(step, boxes->folding),
                                     .loop = boxes->folding == FOLD_RUNS ? 0 : step->loop,
                                     .first_step = i});
        }
        boxes->of_step[i] = index;
        boxes->list.items[index].last_step = i;
        boxes->list.items[index].count += step->kind == boxes->list.items[index].kind;
    }
    names_free(&keys);
    pool_free(&pool);
    return boxes->list.count <= grouping->most;
}

void boxes_build(struct boxes *boxes, const struct steps *steps, size_t most)
{
    size_t *depths = depths_of(steps);
    struct grouping grouping = {.steps = steps, .depths = depths, .most = most};
    size_t runs = MIN(most - (BOXES_LEAST - 1), MOST_RUNS), tasks = 0;

    for (size_t i = 0; i < steps->list.count; i++) {
        grouping.first_task += steps->list.items[i].kind == STEP_INPUT;
        tasks += folded_kind(&steps->list.items[i], FOLD_RUNS) == STEP_TASK;
    }
    grouping.run_length = MAX(howmany(tasks, runs), 1);
    *boxes = (struct boxes){.of_step = must(calloc(steps->list.count + 1, sizeof(size_t)))};
    /* Runs always fit. */
    while (!fold(boxes, &grouping))
        boxes->folding++;
    free(depths);
}

void boxes_free(struct boxes *boxes)
{
    free(boxes->list.items);
    free(boxes->of_step);
}
