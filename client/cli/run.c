#include "client/cli/verbs.h"
#include "client/runner/terminal.h"

static bool print_results(void *json, const struct run *run, struct failure *failure)
{
    (void)failure;
    run_report(run, *(bool *)json, stdout, stderr);
    return true;
}

static void note_files(void *json, const struct run *run)
{
    if (*(bool *)json)
        return;
    if (run->snapshots)
        fprintf(stderr, "Wrote %zu snapshot%s as *" RUN_PARTIAL "\n", run->snapshots,
                run->snapshots == 1 ? "" : "s");
    if (run->job->trace)
        report_written(run->job->trace, stderr);
}

static bool run_here(const struct options *options, struct failure *failure)
{
    struct run_options run = options_for_run(options);

    if (options_have(options, &trace_flag) && options->connection.executor == GPUTASK_GRAPH)
        fputs("gputask: tasks in a graph cannot be timed, so --trace uses streams\n", stderr);
    return run_file(&run,
                    &(struct run_hooks){
                        .finish = print_results, .leave_files = note_files, .context = &run.json},
                    failure);
}

const struct verb run_verb = {
    .name = "run",
    .operands = "JOB",
    .summary = "Run a job file and wait for it",
    .details = "Prints what the job lists under `print`, and writes its files if it succeeds.",
    .flags = FLAGS(RUN_FLAGS),
    .least_operands = 1,
    .most_operands = 1,
    .runs_job = true,
    .run = run_here,
};
