/* The verbs `jobs` and `show`. */
#include <pwd.h>
#include <stdlib.h>

#include "client/cli/queue/arguments.h"
#include "client/cli/table.h"
#include "client/cli/verbs.h"
#include "client/job/text.h"
#include "client/runner/job_messages.h"
#include "client/runner/link.h"
#include "client/runner/terminal.h"
#include "common/quantity.h"
#include "common/util.h"
#include "proto/states.h"

enum { MAX_CELL = 100, KEY_WIDTH = 15 };

static const struct flag all_flag = {"all", .help = "Of all users; for administrators"};

/* `known` keeps the names that were looked up, by uid. */
static json_t *user_name(json_t *known, uid_t uid)
{
    char number[16];

    snprintf(number, sizeof number, "%u", uid);
    if (!json_object_get(known, number)) {
        const struct passwd *entry = getpwuid(uid);

        json_object_set_new(known, number, report_string(entry ? entry->pw_name : number));
    }
    return json_object_get(known, number);
}

static void set_number(json_t *row, const char *key, uint64_t number)
{
    json_object_set_new(row, key, json_integer((json_int_t)number));
}

static void set_text(json_t *row, const char *key, const char *text)
{
    json_object_set_new(row, key, report_string(text));
}

static void set_time(json_t *row, const char *key, uint64_t ms)
{
    char text[64];
    struct tm parts;

    if (ms == 0 || !localtime_r(&(time_t){(time_t)(ms / 1000)}, &parts))
        return;

    /* RFC 3339 has a colon in the offset. */
    size_t length = strftime(text, sizeof text, "%FT%T%z", &parts);
    json_object_set_new(row, key,
                        json_sprintf("%.*s:%s", (int)length - 2, text, text + length - 2));
}

/* `end` is 0 for now. */
static void set_seconds(json_t *row, const char *key, uint64_t start, uint64_t end)
{
    json_object_set_new(
        row, key, json_real((double)(end ? MAX(end, start) - start : elapsed_ms(start)) / 1e3));
}

static json_t *summarize(const Queue__Job *job, json_t *users)
{
    json_t *row = must(json_object()), *devices = must(json_array());
    const char *reason = job->outcome && job->outcome->status ? job->outcome->message : job->reason;

    set_number(row, "id", job->id);
    json_object_set(row, "user", user_name(users, job->uid));
    set_text(row, "state", state_name(job->state));
    set_text(row, "reason", reason);
    set_text(row, "name", job->spec->name);
    set_text(row, "kind", job->spec->kind == QUEUE__KIND__KIND_FILE ? "job" : "command");
    set_text(row, "command", job->spec->command);
    for (size_t i = 0; i < job->n_devices; i++)
        json_array_append_new(devices, report_string(job->devices[i]));
    json_object_set_new(row, "devices", devices);
    set_number(row, "memory", job->started_ms ? job->reserved : job->spec->memory);
    set_time(row, "submitted", job->submitted_ms);
    if (job->started_ms)
        set_seconds(row, "seconds", job->started_ms, job->ended_ms);
    return row;
}

static void add_details(json_t *row, const Queue__Job *job)
{
    json_t *after = must(json_array());
    struct failure failure;

    set_time(row, "started", job->started_ms);
    set_time(row, "ended", job->ended_ms);
    set_seconds(row, "waited_seconds", job->submitted_ms,
                job->started_ms ? job->started_ms : job->ended_ms);
    set_text(row, "directory", job->spec->directory);
    for (size_t i = 0; i < job->spec->n_after; i++)
        json_array_append_new(after, json_integer((json_int_t)job->spec->after[i]));
    json_object_set_new(row, "after", after);
    set_number(row, "uid", job->uid);
    set_number(row, "spool_bytes", job->spool_bytes);
    if (job->process)
        set_number(row, "pid", job->process->pid);
    if (job->state <= QUEUE__STATE__STATE_RUNNING)
        return;
    if (job->outcome->tasks > 0)
        set_number(row, "tasks", job->outcome->tasks);
    set_number(row, "exit_status", (uint64_t)job_exit_status(job));
    if (!job_succeeded(job, &failure))
        json_object_set_new(row, "error",
                            json_pack("{ss so}", "code", report_code(&failure), "message",
                                      report_string(failure.text)));
}

/* A compiler's log would make a table unreadable. */
static void shorten_reason(json_t *row)
{
    const char *reason = json_string_value(json_object_get(row, "reason"));
    size_t length = MIN(strcspn(reason, "\n"), MAX_CELL);

    if (reason[length]) {
        char *start = text_format("%.*s...", (int)length, reason);

        set_text(row, "reason", start);
        free(start);
    }
}

static void print_table(const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        shorten_reason(json_array_get(rows, i));
    table_print(stdout, rows,
                COLUMNS({"ID", "id", CELL_NUMBER}, {"USER", "user", CELL_TEXT},
                        {"STATE", "state", CELL_TEXT}, {"DEVICE", "devices", CELL_TEXT},
                        {"MEMORY", "memory", CELL_BYTES}, {"TIME", "seconds", CELL_SECONDS},
                        {"NAME", "name", CELL_NAME}, {"REASON", "reason", CELL_TEXT}));
}

static bool list_jobs(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    json_t *rows = must(json_array()), *users = must(json_object());
    const Queue__Jobs *page = NULL;
    Queue__Selection selection;
    bool ok = parse_selection(options, &selection, failure);

    selection.everyone = options_have(options, &all_flag);
    while (ok && (page = link_list(&link, &selection, failure)) && page->n_jobs > 0) {
        for (size_t i = 0; i < page->n_jobs; i++)
            json_array_append_new(rows, summarize(page->jobs[i], users));
        selection.above = page->jobs[page->n_jobs - 1]->id;
    }
    ok = page != NULL;
    if (ok && options_have(options, &json_flag))
        report_json(json_incref(rows));
    else if (ok)
        print_table(rows);
    json_decref(rows);
    json_decref(users);
    link_close(&link);
    return ok;
}

static void print_value(const char *key, const json_t *value)
{
    if (json_is_string(value)) {
        char *text = text_escape(json_string_value(value),
                                 strcmp(key, "reason") == 0 ? TEXT_KEEP_LINES : TEXT_ONE_LINE);

        fputs(text, stdout);
        free(text);
    } else if (strcmp(key, "memory") == 0 || strcmp(key, "spool_bytes") == 0) {
        fputs(size_describe((uint64_t)json_integer_value(value)).text, stdout);
    } else if (json_is_number(value)) {
        printf("%.*f", json_is_real(value) ? 3 : 0, json_number_value(value));
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i > 0 ? ", " : "", stdout);
        print_value(key, json_array_get(value, i));
    }
}

/* The error is left out, since the reason says the same. */
static void print_details(json_t *row)
{
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        const json_t *value = json_object_iter_value(at);

        if (!json_is_number(value) && json_string_length(value) + json_array_size(value) == 0)
            continue;
        printf("%-*s ", KEY_WIDTH, json_object_iter_key(at));
        print_value(json_object_iter_key(at), value);
        putchar('\n');
    }
}

static bool show_job(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    const Queue__Job *job = NULL;
    uint64_t id;

    if (parse_job_id(options->words.items[1], &id, failure) &&
        check_job_owners(&link, options, failure))
        job = link_watch(&link, id, QUEUE__STATE__STATE_NONE, 0, failure);
    if (job) {
        json_t *users = must(json_object()), *row = summarize(job, users);

        add_details(row, job);
        if (options_have(options, &json_flag))
            report_json(json_incref(row));
        else
            print_details(row);
        json_decref(row);
        json_decref(users);
    }
    link_close(&link);
    return job != NULL;
}

const struct verb jobs_verb = {
    .name = "jobs",
    .operands = "",
    .summary = "List your queued, running and finished jobs",
    .details = "`gputask status` shows what others are running.",
    .flags = FLAGS(&user_flag, &all_flag),
    .run = list_jobs,
};

const struct verb show_verb = {
    .name = "show",
    .operands = "ID",
    .summary = "Show a job's times and usage, its error, or why it waits",
    .details = "Administrators may show anyone's.",
    .flags = FLAGS(&user_flag),
    .least_operands = 1,
    .most_operands = 1,
    .run = show_job,
};
