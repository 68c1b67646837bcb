/* Runs a job file: connects to the daemon, shows progress, and reports the results. It serves
 * both `gputask run` and queued jobs. */
#include "client/runner/runner.h"

#include <inttypes.h>

#include "client/job/text.h"
#include "client/runner/connection.h"
#include "client/runner/terminal.h"
#include "common/util.h"

struct command {
    gputask_options connection;
    struct run run;
    uint64_t start_ns;
    uint64_t seconds_shown;
    FILE *kernel_output;
};

static void print_for_kernel(void *output, bool is_error, const char *text, size_t size)
{
    FILE *stream = is_error ? stderr : output;

    progress_clear();
    fwrite(text, 1, size, stream);
    fflush(stream);
}

static bool connect_once(struct command *command, bool needs_named, struct failure *failure)
{
    gputask_options options = command->connection;

    if (command->run.client)
        return true;
    if (needs_named && !connection_allows_named(&options, failure))
        return false;
    /* A running kernel can only be stopped by ending its worker. So a job with a time limit gets a
     * worker of its own. */
    if (needs_named)
        options.flags |= GPUTASK_SHARED;
    else if (options.time_limit_ms)
        options.flags |= GPUTASK_ISOLATED;
    options.flags |= GPUTASK_JOB;
    if (!connection_open(&options, &command->run.client, failure))
        return false;
    gputask_printer_set(command->run.client, print_for_kernel, command->kernel_output);
    if (!options.device && !connection_has_socket(options.socket) &&
        strcmp(gputask_device(command->run.client), "host") == 0)
        fputs("gputask: no GPU is available, so this runs on the host's CPU\n", stderr);
    return true;
}

static bool find_named(void *context, const char *name, gputask_layout *layout,
                       struct failure *failure)
{
    struct command *command = context;
    gputask_buffer buffer;

    if (!connect_once(command, true, failure))
        return false;

    gputask_client *client = command->run.client;
    return succeeded(client, gputask_named_open(client, name, &buffer), failure) &&
           succeeded(client, gputask_buffer_layout(client, buffer, layout), failure) &&
           succeeded(client, gputask_buffer_destroy(client, buffer), failure);
}

static void show_progress(const struct run *run, uint64_t seconds)
{
    gputask_stats stats = {.size = sizeof stats};
    char count[64] = "";
    uint64_t total;

    if (run->submitted && gputask_stats_get(run->client, &stats) == GPUTASK_OK) {
        if (job_total_tasks(run->job, &total))
            snprintf(count, sizeof count, ": task %" PRIu64 " of %" PRIu64, stats.tasks, total);
        else
            snprintf(count, sizeof count, ": task %" PRIu64, stats.tasks);
    }

    char *line = text_format("Running on %s for %" PRIu64 " s%s", gputask_device(run->client),
                             seconds, count);
    progress_show(line);
    free(line);
}

static bool watch(void *context, struct failure *failure)
{
    struct command *command = context;
    uint64_t seconds = (now_ns() - command->start_ns) / 1000000000;

    if (seconds > command->seconds_shown && progress_wanted())
        show_progress(&command->run, seconds);
    command->seconds_shown = seconds;
    return !interrupted(failure);
}

static void report_as_text(const struct run *run, FILE *out, FILE *notes)
{
    const struct job *job = run->job;

    for (size_t i = 0; i < job->prints.count; i++) {
        const struct job_buffer *buffer = &job->buffers.items[job->prints.items[i]];
        char *name = text_escape(buffer->name->text, TEXT_ONE_LINE);

        fprintf(out, "%s = ", name);
        report_array(out, &buffer->layout, run->contents[job->prints.items[i]], false);
        fputc('\n', out);
        free(name);
    }
    fflush(out);
    for (size_t i = 0; i < job->outputs.count; i++)
        report_written(job->outputs.items[i].path, notes);
    if (job->trace)
        report_written(job->trace, notes);
    fprintf(notes, "COMPLETED: %" PRIu64 " task%s on %s in %.3f s\n", run->stats.tasks,
            run->stats.tasks == 1 ? "" : "s", gputask_device(run->client), run->seconds);
}

static void report_as_json(const struct run *run, FILE *out)
{
    const struct job *job = run->job;
    const gputask_stats *stats = &run->stats;

    fputs("{\"state\": \"COMPLETED\", ", out);
    if (job->name) {
        fputs("\"name\": ", out);
        report_json_to(out, report_string(job->name));
        fputs(", ", out);
    }
    fputs("\"device\": ", out);
    report_json_to(out, report_string(gputask_device(run->client)));
    fprintf(out, ", \"tasks\": %" PRIu64 ", \"seconds\": %.6f, \"values\": {", stats->tasks,
            run->seconds);
    for (size_t i = 0; i < job->prints.count; i++) {
        const struct job_buffer *buffer = &job->buffers.items[job->prints.items[i]];

        fputs(i > 0 ? ", " : "", out);
        report_json_to(out, report_string(buffer->name->text));
        fputs(": ", out);
        report_array(out, &buffer->layout, run->contents[job->prints.items[i]], true);
    }
    fprintf(out,
            "}, \"stats\": {\"edges\": %" PRIu64 ", \"joins\": %" PRIu64
            ", \"graphs_built\": %" PRIu64 ", \"graphs_reused\": %" PRIu64
            ", \"graphs_refilled\": %" PRIu64 ", \"events_created\": %" PRIu64
            ", \"evictions\": %" PRIu64 ", \"fused_maps\": %" PRIu64
            ", \"loop_kernel_passes\": %" PRIu64 "}}\n",
            stats->edges, stats->joins, stats->graphs_built, stats->graphs_reused,
            stats->graphs_refilled, stats->events_created, stats->evictions, stats->fused_maps,
            stats->loop_kernel_passes);
}

void run_report(const struct run *run, bool json, FILE *out, FILE *notes)
{
    if (run->trace.dropped)
        fprintf(notes,
                "gputask: a trace is limited to %d steps, so the last %" PRIu64 " are left out\n",
                TRACE_MAX_SPANS, run->trace.dropped);
    if (json)
        report_as_json(run, out);
    else
        report_as_text(run, out, notes);
}

/* The job's failure stays the one to report. */
static bool run_or_salvage(struct run *run, const struct run_hooks *hooks, struct failure *failure)
{
    struct failure unwritten;
    bool ok = run_job(run, failure);

    progress_clear();
    if (ok)
        return true;
    if (!run_salvage(run, &unwritten))
        report_failure(&unwritten, false);
    else if (run->snapshots || run->job->trace)
        hooks->leave_files(hooks->context, run);
    return false;
}

bool run_file(const struct run_options *options, const struct run_hooks *hooks,
              struct failure *failure)
{
    struct job job;
    struct command command = {
        .connection = options->connection,
        .run = {.job = &job, .watch = watch, .context = &command},
        .start_ns = now_ns(),
        /* Standard output may be taken: by JSON, or by a queued job's result. */
        .kernel_output = hooks->store || options->json ? stderr : stdout,
    };
    struct job_request request = options->job;

    request.store = hooks->store;
    request.find_named = find_named;
    request.context = &command;

    bool ok = job_load(&job, &request, failure) && !interrupted(failure) &&
              connect_once(&command, job_has_named(&job), failure) &&
              (!hooks->begin || hooks->begin(hooks->context, failure)) &&
              run_or_salvage(&command.run, hooks, failure) &&
              hooks->finish(hooks->context, &command.run, failure);
    /* This is also what cancels the tasks of a job that was stopped. */
    gputask_disconnect(command.run.client);
    run_free(&command.run);
    job_free(&job);
    return ok;
}
