/* The verb `submit`, and the hidden one by which the daemon runs what was submitted. */
#include "client/cli/queue/arguments.h"
#include "client/cli/verbs.h"

static bool submit(const struct options *options, struct failure *failure)
{
    struct run_options run = options_for_run(options);
    Queue__Spec spec;
    bool ok = spec_init(&spec, options, basename(run.job.path), failure) &&
              run_submit(&run, &spec, options_have(options, &name_flag), failure);

    spec_free(&spec);
    return ok;
}

static bool run_from_spool(const struct options *options, struct failure *failure)
{
    return run_queued(&options->connection, failure);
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

const struct verb runner_verb = {
    .name = "run-queued",
    .operands = "",
    .summary = "Run a job from the daemon's spool",
    .details = "Only the daemon has a use for this.",
    .flags = FLAGS(&device_flag),
    .runs_job = true,
    .hidden = true,
    .run = run_from_spool,
};
