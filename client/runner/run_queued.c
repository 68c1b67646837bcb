/* Runs a queued job file. The daemon starts this as the job's user when its turn comes. It works
 * like `run`, but reads its files from the input archive and writes them to the result archive.
 * queue.proto lists its descriptors. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/job/text.h"
#include "client/runner/archive.h"
#include "client/runner/result.h"
#include "client/runner/runner.h"
#include "client/runner/terminal.h"
#include "proto/socket.h"

enum { RESULT = QUEUE__RUNNER__RUNNER_RESULT };

struct source {
    uint64_t id;
    struct archive result;
};

struct runner {
    struct stored_job input;
    VECTOR(struct source) sources; /* The earlier jobs whose results it has opened. */
    struct catalog result;
    uint64_t tasks;
    bool has_files;
};

static const struct archive *open_source(struct runner *runner, uint64_t id,
                                         struct failure *failure)
{
    for (size_t i = 0; i < runner->sources.count; i++)
        if (runner->sources.items[i].id == id)
            return &runner->sources.items[i].result;

    struct link link = {.socket = runner->input.options.connection.socket};
    struct source *source = VECTOR_EXTEND(&runner->sources, 1);
    bool ok = result_open(&source->result, &link, id, failure);

    source->id = ok ? id : 0;
    link_close(&link);
    return ok ? &source->result : NULL;
}

static FILE *open_file(void *context, const char *path, uint64_t *size, struct failure *failure)
{
    struct runner *runner = context;
    const Queue__Entry *entry = stored_job_find(&runner->input, path, failure);

    if (!entry)
        return NULL;
    if (entry->role == QUEUE__ROLE__ROLE_FILE)
        return archive_read(&runner->input.archive, entry, size);

    const struct archive *result = open_source(runner, entry->job, failure);
    const Queue__Entry *output = result ? result_find(result, entry->output) : NULL;
    if (result && !output)
        fail(failure, EX_NOINPUT, "job %ju did not write %s", (uintmax_t)entry->job, path);
    return output ? archive_read(result, output, size) : NULL;
}

static bool open_module(void *context, gputask_client *client, const struct job_module *module,
                        gputask_module *handle, struct failure *failure)
{
    const struct runner *runner = context;
    const Queue__Archive *index = runner->input.archive.index;
    const unsigned char *bytes = runner->input.archive.bytes;
    const Queue__Entry *file = NULL;
    VECTOR(gputask_header) headers = {0};
    size_t at = index->n_entries;

    if (!module->source && !(file = stored_job_find(&runner->input, module->path, failure)))
        return false;
    names_find(&runner->input.modules, module->name->text, &at);
    while (++at < index->n_entries && index->entries[at]->role == QUEUE__ROLE__ROLE_HEADER) {
        const Queue__Entry *header = index->entries[at];

        VECTOR_PUSH(&headers, (gputask_header){header->name, bytes + header->offset, header->size});
    }

    gputask_status status = gputask_module_create_with(
        client, module->path, file ? (const char *)bytes + file->offset : module->source,
        file ? file->size : strlen(module->source), headers.items, headers.count, module->options,
        handle);
    free(headers.items);
    return succeeded(client, status, failure);
}

static void end_entry(struct runner *runner)
{
    catalog_extend(&runner->result, (uint64_t)lseek(RESULT, 0, SEEK_END));
}

static FILE *begin_entry(struct runner *runner, Queue__Role role, const char *name)
{
    end_entry(runner);
    catalog_add(&runner->result, role, name, 0);
    return must(fdopen(dup(RESULT), "a"));
}

static FILE *create_file(void *runner, const char *path, struct failure *failure)
{
    (void)failure;
    return begin_entry(runner, QUEUE__ROLE__ROLE_OUTPUT, path);
}

static bool close_entry(FILE *file, struct failure *failure)
{
    bool whole = !ferror(file);

    return (fclose(file) == 0 && whole) ||
           fail(failure, EX_CANTCREAT, "cannot write to the daemon's spool: %s", strerror(errno));
}

/* In both forms, since it is `wait` that chooses. The notes are the same for both. */
static bool add_report(struct runner *runner, const struct run *run, bool json,
                       struct failure *failure)
{
    char *notes = NULL;
    size_t size;
    FILE *out = begin_entry(runner, QUEUE__ROLE__ROLE_REPORT, json ? "json" : "text");
    FILE *memory = must_memstream(&notes, &size);

    run_report(run, json, out, memory);
    fclose(memory);

    bool ok = close_entry(out, failure);
    if (ok && !json) {
        out = begin_entry(runner, QUEUE__ROLE__ROLE_REPORT, "notes");
        fputs(notes, out);
        ok = close_entry(out, failure);
    }
    free(notes);
    return ok;
}

static bool send_outcome(const Queue__Outcome *outcome, struct failure *failure)
{
    uint8_t packed[2 * sizeof failure->text];

    return archive_write(QUEUE__RUNNER__RUNNER_OUTCOME, packed,
                         queue__outcome__pack(outcome, packed), failure);
}

static bool begin(void *context, struct failure *failure)
{
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;

    (void)context;
    outcome.has_begun = true;
    return send_outcome(&outcome, failure);
}

static bool finish(void *context, const struct run *run, struct failure *failure)
{
    struct runner *runner = context;

    runner->tasks = run->stats.tasks;
    if (!add_report(runner, run, false, failure) || !add_report(runner, run, true, failure))
        return false;
    end_entry(runner);
    return catalog_write(&runner->result, RESULT, failure);
}

/* The result begins with the directory, which has no bytes. */
static void begin_result(struct runner *runner)
{
    const Queue__Entry *directory =
        archive_find(&runner->input.archive, QUEUE__ROLE__ROLE_DIRECTORY, NULL);

    catalog_add(&runner->result, directory->role, directory->name, 0);
}

static bool set_aside(void *context, size_t count, const char *ending, struct failure *failure)
{
    struct runner *runner = context;
    struct catalog *result = &runner->result;

    end_entry(runner);
    catalog_truncate(result, 1 + count);
    for (size_t i = 1; i <= count; i++) {
        char *name = result->entries.items[i]->name;

        result->entries.items[i]->name = text_format("%s%s", name, ending);
        free(name);
    }
    return (ftruncate(RESULT, (off_t)result->bytes) == 0 && lseek(RESULT, 0, SEEK_END) >= 0) ||
           fail(failure, EX_CANTCREAT, "cannot shorten the job's result: %s", strerror(errno));
}

static void leave_files(void *context, const struct run *run)
{
    struct runner *runner = context;
    struct failure failure;

    (void)run;
    end_entry(runner);
    runner->has_files = catalog_write(&runner->result, RESULT, &failure);
    if (!runner->has_files)
        report_failure(&failure, false);
}

/* A daemon that was given a relative path may listen where no address could name it in full. */
static const char *shorten_socket_path(const char *socket)
{
    if (!socket || strlen(socket) <= SOCKET_MAX_PATH)
        return socket;

    const char *name = basename(socket);
    char *folder = must(strndup(socket, (size_t)(name - socket)));
    bool is_there = chdir(folder) == 0;

    free(folder);
    return is_there ? name : socket;
}

/* With the flags that `submit` was given, but on the daemon's choice of device. */
static bool run_submitted(struct runner *runner, const gputask_options *place,
                          struct failure *failure)
{
    struct job_store store = {open_file, open_module, create_file, runner, .set_aside = set_aside};
    struct run_options *options = &runner->input.options;

    begin_result(runner);
    options->connection.socket = shorten_socket_path(place->socket);
    options->connection.device = place->device;
    return run_file(options, &(struct run_hooks){&store, begin, finish, leave_files, runner},
                    failure);
}

/* `failure` is NULL on success. */
static void write_outcome(const struct runner *runner, const struct failure *failure)
{
    Queue__Outcome outcome = QUEUE__OUTCOME__INIT;
    struct failure ignored;

    outcome.tasks = runner->tasks;
    outcome.has_files = runner->has_files;
    outcome.message = failure ? (char *)failure->text : "completed";
    if (failure) {
        outcome.status = failure->status;
        outcome.exit_status = (uint32_t)failure->exit_status;
    }
    send_outcome(&outcome, &ignored);
}

bool run_queued(const gputask_options *place, struct failure *failure)
{
    struct runner runner = {0};
    bool ok = stored_job_open(&runner.input, QUEUE__RUNNER__RUNNER_INPUT, failure) &&
              run_submitted(&runner, place, failure);

    write_outcome(&runner, ok ? NULL : failure);
    for (size_t i = 0; i < runner.sources.count; i++)
        archive_close(&runner.sources.items[i].result);
    free(runner.sources.items);
    catalog_free(&runner.result);
    stored_job_close(&runner.input);
    return ok;
}
