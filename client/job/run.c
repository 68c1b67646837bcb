/* A run adds the whole job to one batch: kernels, buffers, tasks, and then the downloads of its
 * results. It submits that batch and waits, calling the watcher meanwhile. Snapshots arrive
 * during the library's calls and go to temporary files. No file gets its final name until
 * everything has succeeded. */
#include "client/job/run.h"

#include <stdlib.h>

#include "client/job/array.h"
#include "client/job/lifetimes.h"
#include "client/job/npy.h"
#include "common/types.h"
#include "common/util.h"

enum { WATCH_INTERVAL_MS = 100 };

struct saver {
    struct run *run;
    const struct job_file *file;
    /* Each pass would replace the file, and a store cannot take back what it was given. So the
     * snapshot stays in `latest` until the job has ended. */
    bool is_checkpoint;
    void *latest; /* Or NULL. */
};

static void *table_of(size_t count, size_t size)
{
    return must(calloc(count + 1, size));
}

/* Checks a call's status. If a snapshot could not be written during the call, that failure is
 * reported instead. */
static bool proceed(struct run *run, gputask_status status)
{
    return !run->save_failed && succeeded(run->client, status, run->failure) &&
           run->watch(run->context, run->failure);
}

static bool blame(struct run *run, const char *kind, const struct node *name)
{
    return fail_within(run->failure, "%s:%u:%u: %s '%s'", run->job->path, name->line, name->column,
                       kind, name->text);
}

static gputask_status create_buffer(gputask_client *client, const struct job_buffer *buffer,
                                    const void *data, gputask_buffer *handle)
{
    const gputask_layout *layout = &buffer->layout;

    if (buffer->shared)
        return gputask_named_create(client, buffer->shared, layout->type, layout->rank,
                                    layout->shape, data, true, handle);
    if (layout->type == GPUTASK_TOKEN)
        return gputask_token_create(client, handle);

    gputask_status status =
        gputask_buffer_create(client, layout->type, layout->rank, layout->shape, handle);
    return status == GPUTASK_OK && data ? gputask_upload(client, *handle, data) : status;
}

/* The job was checked against the layout that was found when it was loaded, so that must not
 * have changed. */
static bool unchanged(struct run *run, const struct job_buffer *buffer, const gputask_layout *now)
{
    return layout_equal(now, &buffer->layout) ||
           fail(run->failure, EX_DATAERR, "it changed from %s to %s as the job started",
                layout_describe(&buffer->layout).text, layout_describe(now).text);
}

static bool add_buffer(struct run *run, const struct job_buffer *buffer, gputask_buffer *handle)
{
    gputask_layout layout;
    void *data = NULL;

    if (buffer->must_exist)
        return proceed(run, gputask_named_open(run->client, buffer->shared, handle)) &&
               proceed(run, gputask_buffer_layout(run->client, *handle, &layout)) &&
               unchanged(run, buffer, &layout);
    if (!buffer->from)
        return proceed(run, create_buffer(run->client, buffer, buffer->values, handle));

    bool ok = npy_read(run->job->store, buffer->from, &layout, &data, run->failure) &&
              unchanged(run, buffer, &layout) &&
              proceed(run, create_buffer(run->client, buffer, data, handle));
    free(data);
    return ok;
}

static bool add_buffers(struct run *run)
{
    const struct job *job = run->job;

    for (size_t i = 0; i < job->buffers.count; i++)
        if (!add_buffer(run, &job->buffers.items[i], &run->buffers[i]))
            return blame(run, "buffer", job->buffers.items[i].name);
    return true;
}

static bool open_module(struct run *run, const struct job_module *module, gputask_module *handle)
{
    const struct job_store *store = run->job->store;
    gputask_client *client = run->client;

    if (store && store->open_module)
        return store->open_module(store->context, client, module, handle, run->failure);
    if (!module->source)
        return proceed(run, gputask_module_open(client, module->path, module->options, handle));
    return proceed(run, gputask_module_create(client, module->path, module->source,
                                              strlen(module->source), module->options, handle));
}

/* Asks for every kernel at once, so that a module is compiled once. */
static bool add_kernels(struct run *run)
{
    const struct job *job = run->job;

    for (size_t i = 0; i < job->kernels.count; i++) {
        const struct job_kernel *kernel = &job->kernels.items[i];
        const struct job_module *module = &job->modules.items[kernel->module];
        gputask_module *handle = &run->modules[kernel->module];

        if ((!handle->id && !open_module(run, module, handle)) ||
            !proceed(run, gputask_kernel_get(run->client, *handle, kernel->name, &run->kernels[i])))
            return blame(run, "module", module->name);
    }
    return true;
}

static const gputask_layout *saved_layout(const struct saver *saver)
{
    return &saver->run->job->buffers.items[saver->file->buffer].layout;
}

static bool write_snapshot(const struct saver *saver, uint64_t n, const void *data)
{
    struct run *run = saver->run;
    char *path = output_number(saver->file->path, n);
    bool ok = outputs_add(&run->outputs, path, saved_layout(saver), data, run->failure);

    run->snapshots = run->outputs.count;
    free(path);
    return ok;
}

static bool keep_snapshot(struct saver *saver, const void *data, size_t size)
{
    if (!saver->latest)
        saver->latest = array_allocate(saved_layout(saver), saver->run->failure);
    if (saver->latest && size > 0)
        memcpy(saver->latest, data, size);
    return saver->latest != NULL;
}

static void save(void *context, uint64_t n, const void *data, size_t size)
{
    struct saver *saver = context;
    struct run *run = saver->run;

    if (!run->save_failed)
        run->save_failed = saver->is_checkpoint ? !keep_snapshot(saver, data, size)
                                                : !write_snapshot(saver, n, data);
}

static gputask_status add_save(struct run *run, const struct job_task *task)
{
    const struct job_file *file = &run->job->saves.items[task->save];
    struct saver *saver = &run->savers[task->save];

    *saver = (struct saver){
        .run = run,
        .file = file,
        .is_checkpoint = run->open_loops > 0 && !strstr(basename(file->path), JOB_COUNTER),
    };
    return gputask_save(run->client, run->buffers[task->buffers[0]], save, saver);
}

static const gputask_arg *args_of(struct run *run, const struct job_task *task)
{
    VECTOR_RESERVE(&run->args, task->arg_count + 1);
    for (size_t i = 0; i < task->arg_count; i++) {
        const struct job_arg *arg = &run->job->args.items[task->first_arg + i];

        run->args.items[i] = arg->arg;
        if (arg->arg.kind != GPUTASK_ARG_SCALAR)
            run->args.items[i].buffer = run->buffers[arg->buffer];
    }
    return run->args.items;
}

static gputask_status add_routine(struct run *run, const struct job_task *task)
{
    const struct routine *routine = task->call.routine;
    size_t count = routine_operand_count(routine);
    gputask_buffer operands[ROUTINE_MAX_OPERANDS];

    for (size_t i = 0; i < count; i++)
        operands[i] = run->buffers[task->buffers[i]];
    return gputask_call(run->client, routine->name, task->flags, task->call.scalars,
                        routine_scalar_count(routine), operands, count);
}

static gputask_status add_task(struct run *run, const struct job_task *task)
{
    gputask_client *client = run->client;
    gputask_buffer first = run->buffers[task->buffers[0]];
    gputask_buffer second = run->buffers[task->buffers[1]];

    switch (task->kind) {
    case JOB_MAP:
        return gputask_map_over(client, task->map.rank, task->map.over, task->map.body,
                                args_of(run, task), task->arg_count);
    case JOB_LAUNCH:
        return gputask_launch(client, run->kernels[task->launch.kernel], task->launch.geometry,
                              args_of(run, task), task->arg_count);
    case JOB_COPY:
        return gputask_copy(client, first, second);
    case JOB_SWAP:
        return gputask_swap(client, first, second);
    case JOB_FILL:
        return gputask_fill(client, first, &task->element);
    case JOB_SAVE:
        return add_save(run, task);
    case JOB_ROUTINE:
        return add_routine(run, task);
    case JOB_REPEAT:
        run->open_loops++;
        return gputask_repeat_begin(client, task->passes);
    case JOB_WHILE:
        run->open_loops++;
        return gputask_while_begin(client, first, task->passes, task->flags);
    case JOB_LOOP_END:
        break;
    }
    run->open_loops--;
    return gputask_loop_end(client);
}

static bool add_tasks(struct run *run)
{
    struct last_use *last_uses = job_last_uses(run->job), *next = last_uses;
    bool ok = true;

    for (size_t i = 0; ok && i < run->job->tasks.count; i++) {
        const struct job_task *task = &run->job->tasks.items[i];

        ok = (!task->label || proceed(run, gputask_label(run->client, task->label))) &&
             proceed(run, add_task(run, task));
        for (; ok && next->task == i; next++)
            ok = proceed(run, gputask_buffer_destroy(run->client, run->buffers[next->buffer]));
    }
    free(last_uses);
    return ok;
}

static bool add_download(struct run *run, size_t buffer)
{
    const struct job_buffer *entry = &run->job->buffers.items[buffer];

    if (run->contents[buffer])
        return true;
    run->contents[buffer] = array_allocate(&entry->layout, run->failure);
    if (!run->contents[buffer])
        return blame(run, "buffer", entry->name);
    return proceed(run, gputask_download(run->client, run->buffers[buffer], run->contents[buffer]));
}

static bool add_downloads(struct run *run)
{
    const struct job *job = run->job;

    for (size_t i = 0; i < job->outputs.count; i++)
        if (!add_download(run, job->outputs.items[i].buffer))
            return false;
    for (size_t i = 0; i < job->prints.count; i++)
        if (!add_download(run, job->prints.items[i]))
            return false;
    return true;
}

static bool complete(struct run *run)
{
    gputask_ticket ticket;
    gputask_status status;

    if (!proceed(run, gputask_submit(run->client, &ticket)))
        return false;
    run->submitted = true;
    do {
        status = gputask_wait(run->client, ticket, WATCH_INTERVAL_MS);
        if (status == GPUTASK_INTERRUPTED)
            status = GPUTASK_AGAIN;
        if (!proceed(run, status == GPUTASK_AGAIN ? GPUTASK_OK : status))
            return false;
    } while (status == GPUTASK_AGAIN);
    return true;
}

static bool write_checkpoints(struct run *run)
{
    for (size_t i = 0; i < run->job->saves.count; i++) {
        struct saver *saver = &run->savers[i];

        if (saver->latest && !write_snapshot(saver, 0, saver->latest))
            return false;
        free(saver->latest);
        saver->latest = NULL;
    }
    return true;
}

static bool write_outputs(struct run *run)
{
    const struct job *job = run->job;

    if (!run->watch(run->context, run->failure))
        return false;
    for (size_t i = 0; i < job->outputs.count; i++) {
        const struct job_file *file = &job->outputs.items[i];

        if (!outputs_add(&run->outputs, file->path, &job->buffers.items[file->buffer].layout,
                         run->contents[file->buffer], run->failure) ||
            !run->watch(run->context, run->failure))
            return false;
    }
    return (!job->trace ||
            outputs_add_with(&run->outputs, job->trace, trace_write, &run->trace, run->failure)) &&
           outputs_commit(&run->outputs, run->failure);
}

static bool begin_trace(struct run *run)
{
    const struct job *job = run->job;

    run->trace.title = job->name ? job->name : basename(job->path);
    run->trace.device = gputask_device(run->client);
    return !job->trace || proceed(run, gputask_trace(run->client, trace_add, &run->trace));
}

bool run_job(struct run *run, struct failure *failure)
{
    const struct job *job = run->job;
    uint64_t start = now_ns();

    run->failure = failure;
    run->outputs.store = job->store;
    run->contents = table_of(job->buffers.count, sizeof *run->contents);
    run->buffers = table_of(job->buffers.count, sizeof *run->buffers);
    run->modules = table_of(job->modules.count, sizeof *run->modules);
    run->kernels = table_of(job->kernels.count, sizeof *run->kernels);
    run->savers = table_of(job->saves.count, sizeof *run->savers);
    if (!begin_trace(run) || !add_kernels(run) || !add_buffers(run) || !add_tasks(run) ||
        !add_downloads(run) || !complete(run))
        return false;
    run->submitted = false;
    run->seconds = (double)(now_ns() - start) / 1e9;
    run->stats.size = sizeof run->stats;
    return proceed(run, gputask_stats_get(run->client, &run->stats)) && write_checkpoints(run) &&
           write_outputs(run);
}

bool run_salvage(struct run *run, struct failure *failure)
{
    struct outputs *outputs = &run->outputs;

    run->failure = failure;
    /* The first call drops the outputs, and a file that was not written whole. A checkpoint that
     * cannot be written does not cost the other snapshots. */
    if (!outputs_set_aside(outputs, run->snapshots, "", failure))
        return false;
    run->snapshots = outputs->count;
    write_checkpoints(run);
    return outputs_set_aside(outputs, run->snapshots, RUN_PARTIAL, failure) &&
           (!run->job->trace ||
            outputs_add_with(outputs, run->job->trace, trace_write, &run->trace, failure)) &&
           outputs_commit(outputs, failure);
}

void run_free(struct run *run)
{
    for (size_t i = 0; run->contents && i < run->job->buffers.count; i++)
        free(run->contents[i]);
    free(run->contents);
    free(run->buffers);
    free(run->modules);
    free(run->kernels);
    for (size_t i = 0; run->savers && i < run->job->saves.count; i++)
        free(run->savers[i].latest);
    free(run->savers);
    free(run->args.items);
    trace_free(&run->trace);
    outputs_free(&run->outputs);
}
