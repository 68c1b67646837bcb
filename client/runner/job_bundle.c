#include "client/runner/job_bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/job/input.h"
#include "client/job/text.h"
#include "client/lib/includes.h"
#include "client/lib/sources.h"
#include "client/runner/archive.h"
#include "client/runner/terminal.h"
#include "common/util.h"

enum { PIECE = 1 << 20 };

/* Takes `contents`. */
static Queue__Entry *add(struct job_bundle *bundle, Queue__Role role, const char *name,
                         void *contents, uint64_t size)
{
    VECTOR_PUSH(&bundle->contents, contents);
    return catalog_add(&bundle->catalog, role, name, size);
}

static void add_file(struct job_bundle *bundle, const char *path, void *contents, uint64_t size)
{
    size_t index;

    if (names_find(&bundle->files, path, &index)) {
        free(contents);
        return;
    }
    names_set(&bundle->files, path, bundle->contents.count);
    add(bundle, QUEUE__ROLE__ROLE_FILE, path, contents, size);
}

/* The job file is read once, so that what is queued is what was checked, and it may be a pipe. */
static void add_job_file(struct job_bundle *bundle)
{
    const struct tree_source *source = &bundle->job.source;

    add_file(bundle, bundle->job.path,
             memcpy(must(malloc(source->size)), source->bytes, source->size), source->size);
}

/* Takes the output's name. */
static void add_upstream_output(struct job_bundle *bundle, const char *path,
                                const struct upstream_output *output)
{
    Queue__Entry *entry = add(bundle, QUEUE__ROLE__ROLE_EARLIER_OUTPUT, path, NULL, 0);

    entry->job = output->job;
    entry->output = output->name;
    entry_set_layout(entry, &output->layout);
    names_set(&bundle->files, entry->name, bundle->contents.count - 1);
    for (size_t i = 0; i < bundle->sources.count; i++)
        if (bundle->sources.items[i] == output->job)
            return;
    VECTOR_PUSH(&bundle->sources, output->job);
}

/* For a job that reads any file: finds out whether a command may yet write it. */
static bool note_input(struct job_bundle *bundle, struct failure *failure)
{
    bool ok = upstream_load(bundle->upstream, failure);

    bundle->is_incomplete = bundle->upstream->ancestors.inputs_pending;
    return ok;
}

/* A job file writes only arrays, so modules and headers can come only from commands. */
static bool foresee(void *context, const char *path, bool *is_to_come, gputask_layout *layout,
                    struct failure *failure)
{
    struct job_bundle *bundle = context;
    struct upstream_output output = {0};
    size_t index;

    if (!note_input(bundle, failure) ||
        (layout && !bundle->is_incomplete &&
         !upstream_find_output(bundle->upstream, path, &output, failure)))
        return false;
    *is_to_come = bundle->is_incomplete || output.job;
    if (layout)
        *layout = output.layout;
    if (output.job && !names_find(&bundle->files, path, &index))
        add_upstream_output(bundle, path, &output);
    else
        free(output.name);
    return true;
}

static FILE *open_file(void *context, const char *path, uint64_t *size, struct failure *failure)
{
    const struct job_bundle *bundle = context;

    if (strcmp(path, bundle->job.path) != 0)
        return input_open(NULL, path, size, failure);
    *size = bundle->text->size;
    return must(fmemopen((void *)bundle->text->bytes, *size, "r"));
}

static bool add_array(struct job_bundle *bundle, const char *path, struct failure *failure)
{
    size_t index;
    uint64_t size;

    if (names_find(&bundle->files, path, &index))
        return true;

    FILE *file = input_open(NULL, path, &size, failure);
    if (!file)
        return false;
    fclose(file);
    add_file(bundle, path, NULL, size);
    return true;
}

static bool add_module(struct job_bundle *bundle, const struct job_module *module,
                       struct failure *failure)
{
    ProtobufCBinaryData source = {0};
    struct headers headers = {0};
    struct error error;

    if (module->source)
        source = (ProtobufCBinaryData){strlen(module->source), (uint8_t *)module->source};

    bool ok = (module->source || source_read(module->path, 0, &source, &error)) &&
              (!text_ends_with(module->path, ".cu") ||
               headers_gather(&headers, module->path, source, &error));
    if (!module->source)
        add_file(bundle, module->path, source.data, source.len);
    add(bundle, QUEUE__ROLE__ROLE_MODULE, module->name->text, NULL, 0);
    for (size_t i = 0; i < headers.count; i++) {
        add(bundle, QUEUE__ROLE__ROLE_HEADER, headers.names[i], headers.contents[i].data,
            headers.contents[i].len);
        headers.contents[i].data = NULL;
    }
    headers_free(&headers);
    return ok || fail_status(failure, error.status, error.text);
}

static bool add_submission(struct job_bundle *bundle, const struct run_options *options,
                           struct failure *failure)
{
    char *directory = getcwd(NULL, 0);

    if (!directory)
        return fail(failure, EX_NOINPUT, "cannot find the current directory: %s", strerror(errno));
    add(bundle, QUEUE__ROLE__ROLE_DIRECTORY, directory, NULL, 0);
    free(directory);
    bundle->catalog.submission = stored_job_submission(options);
    return true;
}

static bool includes_files(const struct job_module *module)
{
    const char *source = module->source ? module->source : "";
    struct scanner scanner = scanner_of((const unsigned char *)source, strlen(source));
    struct include included;

    return next_include(&scanner, &included);
}

static bool add_inputs(struct job_bundle *bundle, struct failure *failure)
{
    const struct job *job = &bundle->job;
    bool ok = true;

    for (size_t i = 0; ok && i < job->modules.count; i++)
        ok = !includes_files(&job->modules.items[i]) || note_input(bundle, failure);
    if (bundle->is_incomplete)
        return ok;
    for (size_t i = 0; ok && i < job->buffers.count; i++)
        ok = !job->buffers.items[i].from || add_array(bundle, job->buffers.items[i].from, failure);
    for (size_t i = 0; ok && i < job->modules.count; i++)
        ok = add_module(bundle, &job->modules.items[i], failure);
    return ok;
}

bool job_bundle_build(struct job_bundle *bundle, const struct run_options *options,
                      struct upstream *upstream, const struct tree_source *text,
                      struct failure *failure)
{
    struct job_request request = options->job;

    *bundle = (struct job_bundle){
        .upstream = upstream,
        .text = text,
        .store = {.open = text ? open_file : NULL, .foresee = foresee, .context = bundle},
    };
    request.store = &bundle->store;
    if (!job_load(&bundle->job, &request, failure))
        return false;
    add_job_file(bundle);
    return add_inputs(bundle, failure) && add_submission(bundle, options, failure);
}

static bool copy_file(const Queue__Entry *entry, int fd, struct failure *failure)
{
    uint64_t size;
    FILE *file = input_open(NULL, entry->name, &size, failure);

    if (!file)
        return false;

    char *piece = must(malloc(PIECE));
    bool ok = true;
    for (uint64_t left = entry->size; ok && left > 0; left -= MIN(left, PIECE)) {
        if (size != entry->size || fread(piece, MIN(left, PIECE), 1, file) != 1)
            ok = fail(failure, EX_NOINPUT, "cannot read %s: %s", entry->name,
                      ferror(file) ? strerror(errno) : "it changed while it was being queued");
        else
            ok = archive_write(fd, piece, MIN(left, PIECE), failure) && !interrupted(failure);
    }
    free(piece);
    fclose(file);
    return ok;
}

bool job_bundle_write(const struct job_bundle *bundle, int fd, struct failure *failure)
{
    for (size_t i = 0; i < bundle->contents.count; i++) {
        const Queue__Entry *entry = bundle->catalog.entries.items[i];
        const void *contents = bundle->contents.items[i];

        if (entry->size > 0 && !(contents ? archive_write(fd, contents, entry->size, failure)
                                          : copy_file(entry, fd, failure)))
            return false;
    }
    return catalog_write(&bundle->catalog, fd, failure);
}

void job_bundle_free(struct job_bundle *bundle)
{
    for (size_t i = 0; i < bundle->contents.count; i++)
        free(bundle->contents.items[i]);
    free(bundle->contents.items);
    free(bundle->sources.items);
    names_free(&bundle->files);
    catalog_free(&bundle->catalog);
    job_free(&bundle->job);
}
