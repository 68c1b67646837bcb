#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/queue/arguments.h"
#include "client/cli/verbs.h"
#include "client/job/text.h"
#include "client/runner/job_messages.h"
#include "client/runner/result.h"
#include "client/runner/terminal.h"

/* Returns the report, which the caller frees. It was escaped when it was written, but is escaped
 * again, because an administrator may be reading one that another user has forged. */
static char *read_report(const struct archive *result, const char *name)
{
    const Queue__Entry *entry = archive_find(result, QUEUE__ROLE__ROLE_REPORT, name);
    char *raw = must(entry ? strndup((const char *)result->bytes + entry->offset, entry->size)
                           : strdup(""));
    char *text = text_escape(raw, TEXT_KEEP_LINES);

    free(raw);
    return text;
}

static void print_values(const struct archive *result, uint64_t id, bool json)
{
    char *text = read_report(result, json ? "json" : "text");

    /* The object stays text, since jansson cannot hold every value. */
    if (json && *text == '{')
        printf("{\"id\": %" PRIu64 ", %s", id, text + 1);
    else
        fputs(text, stdout);
    fflush(stdout);
    free(text);
}

static void print_notes(const struct archive *result)
{
    const char *directory = archive_find(result, QUEUE__ROLE__ROLE_DIRECTORY, NULL)->name;
    char *here = getcwd(NULL, 0), *there = text_escape(directory, TEXT_ONE_LINE);
    char *notes = read_report(result, "notes");

    if (archive_find(result, QUEUE__ROLE__ROLE_OUTPUT, NULL) && !(here && !strcmp(here, directory)))
        fprintf(stderr, "In %s:\n", there);
    fputs(notes, stderr);
    free(notes);
    free(there);
    free(here);
}

/* The job's user chose the paths, so nobody else writes to them. A command that has been given the
 * files may have changed them, and its work must not be undone. */
static bool collect(struct link *link, const Queue__Job *job, bool json, struct failure *failure)
{
    bool is_own = job->uid == geteuid(), only_missing = job->files_are_written;
    uint64_t id = job->id;
    struct archive result;
    bool ok = result_open(&result, link, id, failure) &&
              (!is_own || result_write_files(&result, only_missing, failure));

    if (ok)
        print_values(&result, id, json);
    if (ok && !is_own)
        fputs("gputask: the job is another user's, so no file was written\n", stderr);
    else if (ok && !json)
        print_notes(&result);
    archive_close(&result);
    return ok;
}

/* Writes the files of a failed job. The job's own failure remains the one to report. */
static bool collect_files(struct link *link, uint64_t id)
{
    struct archive result;
    struct failure failure;
    bool ok =
        result_open(&result, link, id, &failure) && result_write_files(&result, false, &failure);

    if (!ok)
        report_failure(&failure, false);
    archive_close(&result);
    return ok;
}

/* Releases `report`. */
static void report_with_id(uint64_t id, json_t *report)
{
    json_t *line = must(json_pack("{sI}", "id", (json_int_t)id));

    json_object_update_new(line, report);
    report_json(line);
}

/* `failure` is NULL if it completed. */
static void report_command(const Queue__Job *job, const struct failure *failure, bool json)
{
    const char *device = job->n_devices > 0 ? job->devices[0] : "";
    double seconds = (double)(job->ended_ms - job->started_ms) / 1e3;

    if (!failure && !json)
        fprintf(stderr, "COMPLETED: job %" PRIu64 " on %s in %.3f s\n", job->id, device, seconds);
    if (!json)
        return;

    json_t *report = failure ? report_of_failure(failure)
                             : must(json_pack("{ss so sf}", "state", "COMPLETED", "device",
                                              report_string(device), "seconds", seconds));
    json_object_set_new(report, "exit_status", json_integer(job_exit_status(job)));
    report_with_id(job->id, report);
}

/* Reports on a job that has ended, and returns its exit status. `job` is the link's last reply, so
 * it is gone once a result has been collected. */
static int report_job(struct link *link, const Queue__Job *job, bool json, bool is_one_of_many)
{
    bool is_command = job->spec->kind != QUEUE__KIND__KIND_FILE;
    bool has_log = job->spec->kind == QUEUE__KIND__KIND_DETACHED && job->started_ms > 0;
    uint64_t id = job->id;
    int status = job_exit_status(job);
    struct failure failure;
    bool has_completed = job_succeeded(job, &failure), ok = has_completed;

    job_warn_if_on_host(link->socket, job);

    bool has_all = !job->has_files || job->uid != geteuid() || collect_files(link, id);
    if (ok && !is_command && !(ok = collect(link, job, json, &failure)))
        status = failure.exit_status;
    if (!ok && (is_one_of_many || (is_command && !json)))
        fail_within(&failure, "job %" PRIu64, id);
    if (!ok)
        report_failure(&failure, false);
    if (!ok && has_log)
        fprintf(stderr, "`gputask logs %" PRIu64 "` shows its output\n", id);
    if (is_command)
        report_command(job, ok ? NULL : &failure, json);
    else if (!ok && json)
        report_with_id(id, report_of_failure(&failure));
    if (fflush(stdout) == 0 && !ferror(stdout) && has_all && (ok || !has_completed))
        link_confirm_fetch(link, id, false);
    return status;
}

static bool wait_for_all(struct link *link, const Queue__Selection *selection, bool json,
                         struct failure *failure)
{
    int first_failure = EX_OK;
    Queue__Watch check = QUEUE__WATCH__INIT;

    /* A mistyped id, or a job that cannot start meanwhile, should not show only after hours. */
    check.will_wait = true;
    for (size_t i = 0; i < selection->n_ids; i++) {
        check.id = selection->ids[i];
        if (!link_ask_job(link, QUEUE__REQUEST__REQUEST_WATCH, &check.base, failure))
            return false;
    }
    for (size_t i = 0; i < selection->n_ids; i++) {
        const Queue__Job *job =
            link_await(link, selection->ids[i], QUEUE__STATE__STATE_COMPLETED, failure);

        if (!job)
            return false;

        int status = report_job(link, job, json, selection->n_ids > 1);
        if (first_failure == EX_OK)
            first_failure = status;
    }
    return first_failure == EX_OK || fail_quietly(failure, first_failure);
}

static bool wait_for_jobs(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    Queue__Selection selection;
    bool ok = parse_selection(options, &selection, failure) &&
              check_job_owners(&link, options, failure) &&
              wait_for_all(&link, &selection, options_have(options, &json_flag), failure);

    link_close(&link);
    free(selection.ids);
    return ok;
}

const struct verb wait_verb = {
    .name = "wait",
    .operands = "ID...",
    .summary = "Wait for queued jobs, and write their outputs",
    .details = "Prints and exits as `run` would; of several jobs, as the first that failed.\n"
               "It can be repeated for as long as the results are kept. Ctrl-C cancels nothing.",
    .flags = FLAGS(&user_flag),
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = wait_for_jobs,
};
