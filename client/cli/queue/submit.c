#include <stdlib.h>
#include <unistd.h>

#include "client/cli/connection.h"
#include "client/cli/flags.h"
#include "client/cli/queue/detach.h"
#include "client/cli/queue/keeper.h"
#include "client/cli/queue/parcel.h"
#include "client/cli/queue/telling.h"
#include "client/cli/queue/verbs.h"
#include "client/cli/queue/words.h"
#include "client/cli/uses.h"
#include "common/types.h"
#include "common/util.h"

static uint64_t add_bytes(uint64_t bytes, const struct job_buffer *buffer)
{
    return MIN(bytes + (buffer->layout_known ? layout_bytes(&buffer->layout) : 0), INT64_MAX);
}

struct scale {
    const struct job *job;
    const struct job_task *task;
    const struct job_task **last_users; /* By buffer. */
    uint64_t bytes;
};

static void weigh(void *context, size_t buffer, gputask_mode mode)
{
    struct scale *scale = context;

    (void)mode;
    if (scale->last_users[buffer] != scale->task)
        scale->bytes = add_bytes(scale->bytes, &scale->job->buffers.items[buffer]);
    scale->last_users[buffer] = scale->task;
}

/* A task in a loop of no passes never runs, and `save` can do without the device. */
static uint64_t largest_task_bytes(const struct job *job)
{
    struct scale scale = {job, .last_users = must(calloc(job->buffers.count + 1, sizeof(void *)))};
    uint64_t largest = 0;
    size_t skipped_loops = 0;

    for (size_t i = 0; i < job->tasks.count; i++) {
        const struct job_task *task = scale.task = &job->tasks.items[i];

        scale.bytes = 0;
        if (task->kind == JOB_REPEAT || task->kind == JOB_WHILE)
            skipped_loops += skipped_loops > 0 || task->passes == 0;
        else if (task->kind == JOB_LOOP_END)
            skipped_loops -= skipped_loops > 0;
        else if (task->kind != JOB_SAVE && skipped_loops == 0)
            visit_uses(job, task, weigh, &scale);
        largest = MAX(largest, scale.bytes);
    }
    free(scale.last_users);
    return largest;
}

static bool describe_needs(Queue__Spec *spec, const struct options *options,
                           const struct parcel *parcel, struct failure *failure)
{
    const struct job *job = &parcel->job;

    spec->input_size = catalog_archive_size(&parcel->catalog);
    spec->least_memory = largest_task_bytes(job);
    for (size_t i = 0; i < job->buffers.count; i++)
        spec->memory = add_bytes(spec->memory, &job->buffers.items[i]);
    spec->sources = parcel->sources.items;
    spec->n_sources = parcel->sources.count;
    spec->uses_named_buffers = job_has_named(job);
    return !spec->uses_named_buffers || connection_allows_named(&options->connection, failure);
}

/* Sets the keeper's `id`, and its `spool_file`, which the caller closes. */
static bool hand_in(struct keeper *keeper, const Queue__Spec *spec, const struct parcel *parcel,
                    struct failure *failure)
{
    struct link *link = &keeper->link;
    const Queue__Job *job =
        link_ask_job(link, QUEUE__REQUEST__REQUEST_SUBMIT, &spec->base, failure);

    if (!job)
        return false;
    keeper->id = job->id;
    keeper->spool_file = link_take_file(link);
    if (!parcel_write(parcel, keeper->spool_file, failure))
        return false;
    if (link_ask_job(link, QUEUE__REQUEST__REQUEST_COMMIT, NULL, failure))
        return tell_id(link->options, keeper->id, failure);
    return !link->is_open &&
           fail_within(failure, "job %ju may have been queued, which `gputask jobs` will show",
                       (uintmax_t)keeper->id);
}

/* False if the job has ended first, or cannot be reached any more. */
static bool await_earlier_jobs(struct keeper *keeper, struct failure *failure)
{
    enum { PATIENCE_MS = 30000 };
    Queue__Watch watch = QUEUE__WATCH__INIT;
    const Queue__Job *job;

    watch.id = keeper->id;
    watch.state = QUEUE__STATE__STATE_PENDING;
    watch.patience_ms = PATIENCE_MS;
    do
        job = keeper_insist(keeper, QUEUE__REQUEST__REQUEST_WATCH, &watch.base, failure);
    while (job && job->state == watch.state && !job->needs_input_now);
    return job && (job->needs_input_now || fail_quietly(failure, EX_FAILED));
}

/* The jobs that it follows have completed, so all that it reads is there. `earlier` is kept from
 * the submission, since some of those jobs may have been forgotten by now. */
static bool gather_again(struct keeper *keeper, struct earlier *earlier, const struct parcel *first,
                         struct parcel *parcel, struct failure *failure)
{
    uint64_t since_ns = 0;

    earlier->ancestors.unsettled = false;
    while (!parcel_gather(parcel, keeper->link.options, earlier, &first->job.source, failure)) {
        if (keeper->link.is_open || !keeper_may_retry(keeper, failure, &since_ns))
            return false;
        parcel_free(parcel);
    }
    return true;
}

static bool replace_input(struct keeper *keeper, Queue__Supply *supply, const struct parcel *parcel,
                          struct failure *failure)
{
    Queue__Spec needs = QUEUE__SPEC__INIT;

    if (!describe_needs(&needs, keeper->link.options, parcel, failure))
        return false;
    supply->memory = needs.memory;
    supply->least_memory = needs.least_memory;
    supply->input_size = needs.input_size;
    if (!keeper_insist(keeper, QUEUE__REQUEST__REQUEST_SUPPLY, &supply->base, failure))
        return false;
    close(keeper->spool_file);
    keeper->spool_file = link_take_file(&keeper->link);
    return parcel_write(parcel, keeper->spool_file, failure);
}

/* What keeps it from doing so becomes the job's failure. */
static bool supply_input(struct keeper *keeper, struct earlier *earlier, const struct parcel *first,
                         struct failure *failure)
{
    Queue__Supply supply = QUEUE__SUPPLY__INIT;
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;
    struct parcel parcel;
    struct failure cause;

    supply.id = keeper->id;
    supply.is_written = gather_again(keeper, earlier, first, &parcel, &cause) &&
                        replace_input(keeper, &supply, &parcel, &cause);
    parcel_free(&parcel);
    if (!supply.is_written) {
        outcome.status = cause.status;
        outcome.exit_status = (uint32_t)cause.exit_status;
        outcome.message = cause.text;
        supply.failure = &outcome;
    }
    return keeper_insist(keeper, QUEUE__REQUEST__REQUEST_SUPPLY, &supply.base, failure);
}

/* Leaves a process behind, which reads the job's inputs once the jobs before it have completed. */
static bool hand_in_later(struct keeper *keeper, Queue__Spec *spec, struct earlier *earlier,
                          const struct parcel *parcel, struct failure *failure)
{
    bool is_child;

    spec->awaits_input = true;
    spec->sources = earlier->ancestors.files.items;
    spec->n_sources = earlier->ancestors.files.count;
    link_close(&keeper->link);
    if (!detach_begin(&is_child, failure) || (is_child && !hand_in(keeper, spec, parcel, failure)))
        return false;
    if (!is_child)
        return true;
    detach_finish(-1);
    keeper->is_detached = true;
    return await_earlier_jobs(keeper, failure) && supply_input(keeper, earlier, parcel, failure);
}

static bool submit(const struct options *options, struct failure *failure)
{
    struct keeper keeper = {.link.options = options};
    Queue__Spec spec;
    struct earlier earlier = {&keeper.link, .spec = &spec};
    struct parcel parcel = {0};

    bool ok = spec_init(&spec, options, basename(options->words.items[1]), failure) &&
              parcel_gather(&parcel, options, &earlier, NULL, failure) &&
              describe_needs(&spec, options, &parcel, failure);
    if (ok && parcel.job.name && !options_have(options, &name_flag))
        spec_rename(&spec, parcel.job.name);
    ok = ok && (parcel.is_incomplete ? hand_in_later(&keeper, &spec, &earlier, &parcel, failure)
                                     : hand_in(&keeper, &spec, &parcel, failure));
    if (keeper.spool_file > 0)
        close(keeper.spool_file);
    link_close(&keeper.link);
    earlier_free(&earlier);
    spec_free(&spec);
    parcel_free(&parcel);
    return ok;
}

const struct verb submit_verb = {
    .name = "submit",
    .operands = "JOB",
    .summary = "Queue a job file, and print its id",
    .details = "The job and its inputs are copied, so later edits change nothing.\n"
               "With --after, it reads what those jobs write.\n"
               "`gputask wait ID` writes its outputs.",
    .flags = FLAGS(RUN_FLAGS, &after_flag, &name_flag),
    .least_operands = 1,
    .most_operands = 1,
    .run = submit,
};
