#include "client/job/lifetimes.h"

#include <stdlib.h>

#include "client/job/uses.h"

struct search {
    bool *needed_later; /* For each buffer. */
    struct last_use *uses;
    size_t count, task;
};

static void note_use(void *context, size_t buffer, gputask_mode mode)
{
    struct search *search = context;

    (void)mode;
    if (!search->needed_later[buffer])
        search->uses[search->count++] = (struct last_use){search->task, buffer};
    search->needed_later[buffer] = true;
}

static void keep(void *context, size_t buffer, gputask_mode mode)
{
    (void)mode;
    ((struct search *)context)->needed_later[buffer] = true;
}

static int by_task(const void *a, const void *b)
{
    size_t first = ((const struct last_use *)a)->task, second = ((const struct last_use *)b)->task;

    return (first > second) - (first < second);
}

struct last_use *job_last_uses(const struct job *job)
{
    struct search search = {.needed_later = must(calloc(job->buffers.count + 1, sizeof(bool))),
                            .uses = must(calloc(job->buffers.count + 1, sizeof(struct last_use)))};

    for (size_t i = 0; i < job->buffers.count; i++)
        search.needed_later[i] = job->buffers.items[i].shared != NULL;
    for (size_t i = 0; i < job->outputs.count; i++)
        search.needed_later[job->outputs.items[i].buffer] = true;
    for (size_t i = 0; i < job->prints.count; i++)
        search.needed_later[job->prints.items[i]] = true;
    for (size_t i = 0; i < job->tasks.count; i++)
        if (job->tasks.items[i].kind != JOB_MAP)
            visit_uses(job, &job->tasks.items[i], keep, &search);
    for (size_t i = job->tasks.count, depth = 0; i-- > 0;) {
        const struct job_task *task = &job->tasks.items[i];

        if (depth == 0)
            search.task = i;
        visit_uses(job, task, note_use, &search);
        depth += task->kind == JOB_LOOP_END;
        depth -= task->kind == JOB_REPEAT || task->kind == JOB_WHILE;
    }
    qsort(search.uses, search.count, sizeof *search.uses, by_task);
    search.uses[search.count].task = SIZE_MAX;
    free(search.needed_later);
    return search.uses;
}
