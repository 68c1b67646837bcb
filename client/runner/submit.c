/* Queues a job file. Usually its inputs are copied into the spool at once. If it follows a command
 * that may still write them, a background process waits for that command and copies them then. */
#include <stdlib.h>
#include <unistd.h>

#include "client/job/uses.h"
#include "client/runner/connection.h"
#include "client/runner/exec_monitor.h"
#include "client/runner/job_bundle.h"
#include "client/runner/job_messages.h"
#include "common/types.h"
#include "common/util.h"

static uint64_t add_bytes(uint64_t bytes, const struct job_buffer *buffer)
{
    return MIN(bytes + (buffer->layout_known ? layout_bytes(&buffer->layout) : 0), INT64_MAX);
}

struct task_size {
    const struct job *job;
    const struct job_task *task;
    const struct job_task **last_users; /* By buffer. */
    uint64_t bytes;
};

static void add_use(void *context, size_t buffer, gputask_mode mode)
{
    struct task_size *task_size = context;

    (void)mode;
    if (task_size->last_users[buffer] != task_size->task)
        task_size->bytes = add_bytes(task_size->bytes, &task_size->job->buffers.items[buffer]);
    task_size->last_users[buffer] = task_size->task;
}

/* A task in a loop of no passes never runs, and `save` can do without the device. */
static uint64_t largest_task_bytes(const struct job *job)
{
    struct task_size task_size = {job, .last_users =
                                           must(calloc(job->buffers.count + 1, sizeof(void *)))};
    uint64_t largest = 0;
    size_t skipped_loops = 0;

    for (size_t i = 0; i < job->tasks.count; i++) {
        const struct job_task *task = task_size.task = &job->tasks.items[i];

        task_size.bytes = 0;
        if (task->kind == JOB_REPEAT || task->kind == JOB_WHILE)
            skipped_loops += skipped_loops > 0 || task->passes == 0;
        else if (task->kind == JOB_LOOP_END)
            skipped_loops -= skipped_loops > 0;
        else if (task->kind != JOB_SAVE && skipped_loops == 0)
            visit_uses(job, task, add_use, &task_size);
        largest = MAX(largest, task_size.bytes);
    }
    free(task_size.last_users);
    return largest;
}

static bool describe_needs(Queue__Spec *spec, const struct run_options *options,
                           const struct job_bundle *bundle, struct failure *failure)
{
    const struct job *job = &bundle->job;

    spec->input_size = catalog_archive_size(&bundle->catalog);
    spec->least_memory = largest_task_bytes(job);
    for (size_t i = 0; i < job->buffers.count; i++)
        spec->memory = add_bytes(spec->memory, &job->buffers.items[i]);
    spec->sources = bundle->sources.items;
    spec->n_sources = bundle->sources.count;
    spec->uses_named_buffers = job_has_named(job);
    return !spec->uses_named_buffers || connection_allows_named(&options->connection, failure);
}

/* Sets the monitor's `id`, and its `spool_file`, which the caller closes. */
static bool enqueue(struct exec_monitor *monitor, const Queue__Spec *spec,
                    const struct job_bundle *bundle, struct failure *failure)
{
    struct link *link = &monitor->link;
    const Queue__Job *job =
        link_ask_job(link, QUEUE__REQUEST__REQUEST_SUBMIT, &spec->base, failure);

    if (!job)
        return false;
    monitor->id = job->id;
    monitor->spool_file = link_take_file(link);
    if (!job_bundle_write(bundle, monitor->spool_file, failure))
        return false;
    if (link_ask_job(link, QUEUE__REQUEST__REQUEST_COMMIT, NULL, failure))
        return job_print_id(monitor->options, monitor->id, failure);
    return !link->is_open &&
           fail_within(failure, "job %ju may have been queued, which `gputask jobs` will show",
                       (uintmax_t)monitor->id);
}

/* False if the job has ended first, or cannot be reached any more. */
static bool await_earlier_jobs(struct exec_monitor *monitor, struct failure *failure)
{
    enum { WATCH_MS = 30000 };
    Queue__Watch watch = QUEUE__WATCH__INIT;
    const Queue__Job *job;

    watch.id = monitor->id;
    watch.state = QUEUE__STATE__STATE_PENDING;
    watch.patience_ms = WATCH_MS;
    do
        job = monitor_request(monitor, QUEUE__REQUEST__REQUEST_WATCH, &watch.base, failure);
    while (job && job->state == watch.state && !job->needs_input_now);
    return job && (job->needs_input_now || fail_quietly(failure, EX_FAILED));
}

/* The jobs that it follows have completed, so all that it reads is there. `upstream` is kept from
 * the submission, since some of those jobs may have been forgotten by now. */
static bool rebuild_bundle(struct exec_monitor *monitor, struct upstream *upstream,
                           const struct job_bundle *first, struct job_bundle *bundle,
                           struct failure *failure)
{
    uint64_t since_ns = 0;

    upstream->ancestors.inputs_pending = false;
    while (!job_bundle_build(bundle, monitor->options, upstream, &first->job.source, failure)) {
        if (monitor->link.is_open || !monitor_may_retry(monitor, failure, &since_ns))
            return false;
        job_bundle_free(bundle);
    }
    return true;
}

static bool replace_input(struct exec_monitor *monitor, Queue__Supply *supply,
                          const struct job_bundle *bundle, struct failure *failure)
{
    Queue__Spec needs = QUEUE__SPEC__INIT;

    if (!describe_needs(&needs, monitor->options, bundle, failure))
        return false;
    supply->memory = needs.memory;
    supply->least_memory = needs.least_memory;
    supply->input_size = needs.input_size;
    if (!monitor_request(monitor, QUEUE__REQUEST__REQUEST_SUPPLY, &supply->base, failure))
        return false;
    close(monitor->spool_file);
    monitor->spool_file = link_take_file(&monitor->link);
    return job_bundle_write(bundle, monitor->spool_file, failure);
}

/* Sends the inputs that are now written. If that fails, the job fails with the same cause. */
static bool supply_input(struct exec_monitor *monitor, struct upstream *upstream,
                         const struct job_bundle *first, struct failure *failure)
{
    Queue__Supply supply = QUEUE__SUPPLY__INIT;
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;
    struct job_bundle bundle;
    struct failure cause;

    supply.id = monitor->id;
    supply.is_written = rebuild_bundle(monitor, upstream, first, &bundle, &cause) &&
                        replace_input(monitor, &supply, &bundle, &cause);
    job_bundle_free(&bundle);
    if (!supply.is_written) {
        outcome.status = cause.status;
        outcome.exit_status = (uint32_t)cause.exit_status;
        outcome.message = cause.text;
        supply.failure = &outcome;
    }
    return monitor_request(monitor, QUEUE__REQUEST__REQUEST_SUPPLY, &supply.base, failure);
}

/* Leaves a process behind, which reads the job's inputs once the jobs before it have completed. */
static bool enqueue_with_late_input(struct exec_monitor *monitor, Queue__Spec *spec,
                                    struct upstream *upstream, const struct job_bundle *bundle,
                                    struct failure *failure)
{
    bool is_child;

    spec->awaits_input = true;
    spec->sources = upstream->ancestors.files.items;
    spec->n_sources = upstream->ancestors.files.count;
    link_close(&monitor->link);
    if (!detach_begin(&is_child, failure) || (is_child && !enqueue(monitor, spec, bundle, failure)))
        return false;
    if (!is_child)
        return true;
    detach_finish(-1);
    monitor->is_detached = true;
    return await_earlier_jobs(monitor, failure) && supply_input(monitor, upstream, bundle, failure);
}

bool run_submit(const struct run_options *options, Queue__Spec *spec, bool keep_name,
                struct failure *failure)
{
    struct exec_monitor monitor = {.options = options, .link.socket = options->connection.socket};
    struct upstream upstream = {.link = &monitor.link, .spec = spec};
    struct job_bundle bundle;

    bool ok = job_bundle_build(&bundle, options, &upstream, NULL, failure) &&
              describe_needs(spec, options, &bundle, failure);
    if (ok && bundle.job.name && !keep_name) {
        free(spec->name);
        spec->name = job_clip_text(bundle.job.name, QUEUE__LIMIT__LIMIT_NAME);
    }
    ok = ok && (bundle.is_incomplete
                    ? enqueue_with_late_input(&monitor, spec, &upstream, &bundle, failure)
                    : enqueue(&monitor, spec, &bundle, failure));
    if (monitor.spool_file > 0)
        close(monitor.spool_file);
    link_close(&monitor.link);
    upstream_free(&upstream);
    job_bundle_free(&bundle);
    return ok;
}
