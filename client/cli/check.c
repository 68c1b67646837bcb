#include "client/cli/verbs.h"
#include "client/job/job.h"
#include "client/job/text.h"
#include "client/runner/terminal.h"

static void report(const struct job *job, bool json)
{
    if (json) {
        report_json(json_pack(
            "{sb so* sI sI}", "valid", true, "name", job->name ? report_string(job->name) : NULL,
            "tasks", (json_int_t)job->task_count, "buffers", (json_int_t)job->buffers.count));
        return;
    }

    char *path = text_escape(job->path, TEXT_ONE_LINE);
    printf("%s is valid: %zu task%s, %zu buffer%s\n", path, job->task_count,
           job->task_count == 1 ? "" : "s", job->buffers.count, job->buffers.count == 1 ? "" : "s");
    free(path);
}

static bool check(const struct options *options, struct failure *failure)
{
    struct job_request request = options_job(options);
    struct job job;
    bool ok = job_load(&job, &request, failure) && !interrupted(failure);

    if (ok)
        report(&job, options_have(options, &json_flag));
    job_free(&job);
    return ok;
}

const struct verb check_verb = {
    .name = "check",
    .operands = "JOB",
    .summary = "Validate a job file and its inputs, and run nothing",
    .details = "It needs no daemon, so it compiles no code.",
    .flags = FLAGS(&set_flag),
    .least_operands = 1,
    .most_operands = 1,
    .run = check,
};
