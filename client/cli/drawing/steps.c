#include "client/cli/drawing/drawing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/job/text.h"
#include "client/job/uses.h"
#include "common/types.h"

#define KEEP(steps, ...) pool_keep(&(steps)->pool, text_format(__VA_ARGS__))

static const char *name_of(const struct steps *steps, size_t buffer)
{
    return steps->job->buffers.items[buffer].name->text;
}

static void add_step(struct steps *steps, enum step_kind kind, const char *title,
                     const char *detail, size_t loop)
{
    VECTOR_PUSH(&steps->list, (struct step){kind, title, detail, loop, steps->uses.count, 0, 0});
}

/* To the last step. */
static void add_use(struct steps *steps, size_t buffer, gputask_mode mode)
{
    VECTOR_PUSH(&steps->uses, (struct use){buffer, mode});
    steps->list.items[steps->list.count - 1].use_count++;
}

static int by_buffer(const void *a, const void *b)
{
    size_t first = ((const struct use *)a)->buffer, second = ((const struct use *)b)->buffer;

    return (first > second) - (first < second);
}

/* A launch may name a buffer twice. */
static void merge_uses(struct steps *steps)
{
    struct step *step = &steps->list.items[steps->list.count - 1];
    size_t kept = 0;

    if (step->use_count == 0)
        return;

    struct use *uses = &steps->uses.items[step->first_use];
    qsort(uses, step->use_count, sizeof *uses, by_buffer);
    for (size_t i = 1; i < step->use_count; i++) {
        if (uses[i].buffer != uses[kept].buffer)
            uses[++kept] = uses[i];
        else if (uses[i].mode != uses[kept].mode)
            uses[kept].mode = GPUTASK_RW;
    }
    step->use_count = kept + 1;
    steps->uses.count = step->first_use + step->use_count;
}

static void add_visited_use(void *steps, size_t buffer, gputask_mode mode)
{
    add_use(steps, buffer, mode);
}

static void add_task(struct steps *steps, const struct job_task *task, size_t loop)
{
    const struct job *job = steps->job;
    const char *detail = KEEP(steps, "line %" PRIu32, task->line);

    if (task->kind == JOB_SAVE)
        detail = basename(job->saves.items[task->save].path);
    if (task->kind == JOB_WHILE)
        add_step(steps, STEP_TEST, KEEP(steps, "%s?", name_of(steps, task->buffers[0])), detail,
                 loop);
    else
        add_step(steps, STEP_TASK, task->title, detail, loop);
    visit_uses(job, task, add_visited_use, steps);
    merge_uses(steps);
}

static const char *loop_title(struct steps *steps, const struct job_task *task)
{
    const char *how;

    if (task->kind == JOB_REPEAT)
        how = KEEP(steps, "repeat %" PRIu64, task->passes);
    else if (task->passes == UINT64_MAX)
        how = KEEP(steps, "while %s", name_of(steps, task->buffers[0]));
    else
        how =
            KEEP(steps, "while %s, limit %" PRIu64, name_of(steps, task->buffers[0]), task->passes);
    return task->named ? KEEP(steps, "%s: %s", how, task->title) : how;
}

static void add_tasks(struct steps *steps)
{
    size_t loop = 0, *groups = fused_groups(steps->job);

    for (size_t i = 0; i < steps->job->tasks.count; i++) {
        const struct job_task *task = &steps->job->tasks.items[i];

        if (task->kind == JOB_LOOP_END) {
            struct loop *ended = &steps->loops.items[loop];

            ended->end_step = steps->list.count;
            if (ended->end_step == ended->first_step)
                steps->loops.count--;
            loop = ended->parent;
            continue;
        }
        if (task->kind == JOB_REPEAT || task->kind == JOB_WHILE) {
            VECTOR_PUSH(&steps->loops,
                        (struct loop){loop_title(steps, task), loop, steps->list.count, 0});
            loop = steps->loops.count - 1;
        }
        if (task->kind != JOB_REPEAT)
            add_task(steps, task, loop);
        if (groups[i])
            steps->list.items[steps->list.count - 1].group = groups[i];
    }
    free(groups);
}

/* What the tasks do to a buffer. */
struct history {
    gputask_mode first; /* Or 0. */
    bool written;
};

static void note_use(void *histories, size_t buffer, gputask_mode mode)
{
    struct history *history = (struct history *)histories + buffer;

    history->first = history->first ? history->first : mode;
    history->written |= mode != GPUTASK_READ;
}

/* `place` is where the contents come from, or go. */
static void add_end(struct steps *steps, enum step_kind kind, size_t index, const char *place)
{
    const struct job_buffer *buffer = &steps->job->buffers.items[index];
    const char *detail = place;

    if (buffer->layout_known)
        detail = KEEP(steps, "%s, %s", layout_describe(&buffer->layout).text, place);
    add_step(steps, kind, buffer->name->text, detail, 0);
    add_use(steps, index, kind == STEP_INPUT ? GPUTASK_WRITE : GPUTASK_READ);
}

static void add_inputs(struct steps *steps, const struct history *histories)
{
    for (size_t i = 0; i < steps->job->buffers.count; i++) {
        const struct job_buffer *buffer = &steps->job->buffers.items[i];
        bool has_data = buffer->layout.type != GPUTASK_TOKEN;

        if (buffer->shared)
            add_end(steps, STEP_INPUT, i, KEEP(steps, "named %s", buffer->shared));
        else if (buffer->from)
            add_end(steps, STEP_INPUT, i, basename(buffer->from));
        else if (buffer->values)
            add_end(steps, STEP_INPUT, i, "values");
        else if (has_data && histories[i].first != GPUTASK_WRITE)
            add_end(steps, STEP_INPUT, i, "zeros");
    }
}

static void add_outputs(struct steps *steps, const struct history *histories)
{
    const struct job *job = steps->job;

    for (size_t i = 0; i < job->outputs.count; i++)
        add_end(steps, STEP_OUTPUT, job->outputs.items[i].buffer,
                basename(job->outputs.items[i].path));
    for (size_t i = 0; i < job->prints.count; i++)
        add_end(steps, STEP_OUTPUT, job->prints.items[i], "printed");
    for (size_t i = 0; i < job->buffers.count; i++)
        if (job->buffers.items[i].shared && histories[i].written)
            add_end(steps, STEP_OUTPUT, i, KEEP(steps, "named %s", job->buffers.items[i].shared));
}

void steps_build(struct steps *steps, const struct job *job)
{
    struct history *histories = must(calloc(job->buffers.count + 1, sizeof *histories));

    *steps = (struct steps){.job = job};
    for (size_t i = 0; i < job->tasks.count; i++)
        visit_uses(job, &job->tasks.items[i], note_use, histories);
    VECTOR_PUSH(&steps->loops, (struct loop){0});
    add_inputs(steps, histories);
    add_tasks(steps);
    add_outputs(steps, histories);
    free(histories);
}

void steps_free(struct steps *steps)
{
    free(steps->list.items);
    free(steps->uses.items);
    free(steps->loops.items);
    pool_free(&steps->pool);
}
