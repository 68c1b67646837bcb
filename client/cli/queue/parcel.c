#include "client/cli/queue/parcel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/interrupt.h"
#include "client/job/input.h"
#include "client/job/text.h"
#include "client/lib/includes.h"
#include "client/lib/sources.h"
#include "common/util.h"

enum { PIECE = 1 << 20 };

/* Takes `contents`. */
static Queue__Entry *add(struct parcel *parcel, Queue__Role role, const char *name, void *contents,
                         uint64_t size)
{
    VECTOR_PUSH(&parcel->contents, contents);
    return catalog_add(&parcel->catalog, role, name, size);
}

static void add_file(struct parcel *parcel, const char *path, void *contents, uint64_t size)
{
    size_t index;

    if (names_find(&parcel->files, path, &index)) {
        free(contents);
        return;
    }
    names_set(&parcel->files, path, parcel->contents.count);
    add(parcel, QUEUE__ROLE__ROLE_FILE, path, contents, size);
}

/* The job file is read once, so that what is queued is what was checked, and it may be a pipe. */
static void add_job_file(struct parcel *parcel)
{
    const struct tree_source *source = &parcel->job.source;

    add_file(parcel, parcel->job.path,
             memcpy(must(malloc(source->size)), source->bytes, source->size), source->size);
}

/* Takes the output's name. */
static void add_earlier_output(struct parcel *parcel, const char *path,
                               const struct earlier_output *output)
{
    Queue__Entry *entry = add(parcel, QUEUE__ROLE__ROLE_EARLIER_OUTPUT, path, NULL, 0);

    entry->job = output->job;
    entry->output = output->name;
    entry_set_layout(entry, &output->layout);
    names_set(&parcel->files, entry->name, parcel->contents.count - 1);
    for (size_t i = 0; i < parcel->sources.count; i++)
        if (parcel->sources.items[i] == output->job)
            return;
    VECTOR_PUSH(&parcel->sources, output->job);
}

/* For a job that reads any file: finds out whether a command may yet write it. */
static bool note_input(struct parcel *parcel, struct failure *failure)
{
    bool ok = earlier_learn(parcel->earlier, failure);

    parcel->is_incomplete = parcel->earlier->ancestors.unsettled;
    return ok;
}

/* A job file writes only arrays, so modules and headers can come only from commands. */
static bool foresee(void *context, const char *path, bool *is_to_come, gputask_layout *layout,
                    struct failure *failure)
{
    struct parcel *parcel = context;
    struct earlier_output output = {0};
    size_t index;

    if (!note_input(parcel, failure) ||
        (layout && !parcel->is_incomplete &&
         !earlier_find_output(parcel->earlier, path, &output, failure)))
        return false;
    *is_to_come = parcel->is_incomplete || output.job;
    if (layout)
        *layout = output.layout;
    if (output.job && !names_find(&parcel->files, path, &index))
        add_earlier_output(parcel, path, &output);
    else
        free(output.name);
    return true;
}

static FILE *open_file(void *context, const char *path, uint64_t *size, struct failure *failure)
{
    const struct parcel *parcel = context;

    if (strcmp(path, parcel->job.path) != 0)
        return input_open(NULL, path, size, failure);
    *size = parcel->text->size;
    return must(fmemopen((void *)parcel->text->bytes, *size, "r"));
}

static bool add_array(struct parcel *parcel, const char *path, struct failure *failure)
{
    size_t index;
    uint64_t size;

    if (names_find(&parcel->files, path, &index))
        return true;

    FILE *file = input_open(NULL, path, &size, failure);
    if (!file)
        return false;
    fclose(file);
    add_file(parcel, path, NULL, size);
    return true;
}

static bool add_module(struct parcel *parcel, const struct job_module *module,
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
        add_file(parcel, module->path, source.data, source.len);
    add(parcel, QUEUE__ROLE__ROLE_MODULE, module->name->text, NULL, 0);
    for (size_t i = 0; i < headers.count; i++) {
        add(parcel, QUEUE__ROLE__ROLE_HEADER, headers.names[i], headers.contents[i].data,
            headers.contents[i].len);
        headers.contents[i].data = NULL;
    }
    headers_free(&headers);
    return ok || fail_status(failure, error.status, error.text);
}

static bool add_command_line(struct parcel *parcel, const struct options *options,
                             struct failure *failure)
{
    char *directory = getcwd(NULL, 0);

    if (!directory)
        return fail(failure, EX_NOINPUT, "cannot find the current directory: %s", strerror(errno));
    add(parcel, QUEUE__ROLE__ROLE_DIRECTORY, directory, NULL, 0);
    free(directory);
    for (int i = 0; i < options->argc; i++)
        add(parcel, QUEUE__ROLE__ROLE_ARGUMENT, options->argv[i], NULL, 0);
    return true;
}

static bool includes_files(const struct job_module *module)
{
    const char *source = module->source ? module->source : "";
    struct scanner scanner = scanner_of((const unsigned char *)source, strlen(source));
    struct include included;

    return next_include(&scanner, &included);
}

static bool add_inputs(struct parcel *parcel, struct failure *failure)
{
    const struct job *job = &parcel->job;
    bool ok = true;

    for (size_t i = 0; ok && i < job->modules.count; i++)
        ok = !includes_files(&job->modules.items[i]) || note_input(parcel, failure);
    if (parcel->is_incomplete)
        return ok;
    for (size_t i = 0; ok && i < job->buffers.count; i++)
        ok = !job->buffers.items[i].from || add_array(parcel, job->buffers.items[i].from, failure);
    for (size_t i = 0; ok && i < job->modules.count; i++)
        ok = add_module(parcel, &job->modules.items[i], failure);
    return ok;
}

bool parcel_gather(struct parcel *parcel, const struct options *options, struct earlier *earlier,
                   const struct tree_source *text, struct failure *failure)
{
    struct job_request request = options_job(options);

    *parcel = (struct parcel){
        .earlier = earlier,
        .text = text,
        .store = {.open = text ? open_file : NULL, .foresee = foresee, .context = parcel},
    };
    request.store = &parcel->store;
    if (!job_load(&parcel->job, &request, failure))
        return false;
    add_job_file(parcel);
    return add_inputs(parcel, failure) && add_command_line(parcel, options, failure);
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

bool parcel_write(const struct parcel *parcel, int fd, struct failure *failure)
{
    for (size_t i = 0; i < parcel->contents.count; i++) {
        const Queue__Entry *entry = parcel->catalog.entries.items[i];
        const void *contents = parcel->contents.items[i];

        if (entry->size > 0 && !(contents ? archive_write(fd, contents, entry->size, failure)
                                          : copy_file(entry, fd, failure)))
            return false;
    }
    return catalog_write(&parcel->catalog, fd, failure);
}

void parcel_free(struct parcel *parcel)
{
    for (size_t i = 0; i < parcel->contents.count; i++)
        free(parcel->contents.items[i]);
    free(parcel->contents.items);
    free(parcel->sources.items);
    names_free(&parcel->files);
    catalog_free(&parcel->catalog);
    job_free(&parcel->job);
}
