#include "client/job/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <png.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/job/job.h"
#include "client/job/npy.h"
#include "client/job/text.h"
#include "common/types.h"
#include "common/util.h"

enum { MAX_PICTURE_SIDE = 16384 };

static bool is_picture(const char *path)
{
    return text_ends_with(path, ".png");
}

/* Finds an ending that belongs to another format. An array under such a name would be misread,
 * or would replace one of the job's own files. */
static const char *foreign_ending(const char *path)
{
    static const char *const endings[] = {".csv", ".tsv", ".txt", ".json", ".yaml",  ".yml",
                                          ".npz", ".h5",  ".mat", ".pt",   ".jpg",   ".jpeg",
                                          ".cu",  ".cuh", ".h",   ".ptx",  ".cubin", ".fatbin"};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(path, endings[i]))
            return endings[i];
    return NULL;
}

bool output_suits(const char *path, const gputask_layout *layout, struct failure *failure)
{
    const uint64_t *shape = layout->shape;

    if (layout->type == GPUTASK_TOKEN)
        return fail(failure, EX_DATAERR, "a token has no data to write");
    if (foreign_ending(path))
        return fail(failure, EX_DATAERR, "an array is written as .npy or .png, not as %s",
                    foreign_ending(path));
    if (!is_picture(path))
        return true;
    if (layout->type != GPUTASK_U8 || !(layout->rank == 2 || (layout->rank == 3 && shape[2] == 3)))
        return fail(failure, EX_DATAERR,
                    "a picture is u8[height, width] or u8[height, width, 3], not %s",
                    layout_describe(layout).text);
    if (layout->elements == 0 || shape[0] > MAX_PICTURE_SIDE || shape[1] > MAX_PICTURE_SIDE)
        return fail(failure, EX_DATAERR, "the sides of a picture are limited to 1 to %d, unlike %s",
                    MAX_PICTURE_SIDE, layout_describe(layout).text);
    return true;
}

static bool picture_write(FILE *file, const gputask_layout *layout, const void *data)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION,
        .height = (png_uint_32)layout->shape[0],
        .width = (png_uint_32)layout->shape[1],
        .format = layout->rank == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY,
    };

    return png_image_write_to_stdio(&image, file, 0, data, 0, NULL);
}

static bool cannot_write(const char *path, struct failure *failure)
{
    return fail(failure, EX_CANTCREAT, "cannot write %s: %s", path, strerror(errno));
}

char *output_resolve(const char *path)
{
    struct stat status;

    if (lstat(path, &status) == 0)
        return realpath(path, NULL);
    if (errno != ENOENT || text_ends_with(path, "/"))
        return NULL;

    char *copy = must(strdup(path));
    char *folder = realpath(dirname(copy), NULL);
    const char *slash = strrchr(path, '/');
    char *resolved = folder ? text_format("%s/%s", folder, slash ? slash + 1 : path) : NULL;
    free(folder);
    free(copy);
    return resolved;
}

char *output_number(const char *pattern, uint64_t n)
{
    const char *slash = strrchr(pattern, '/');
    size_t name = slash ? (size_t)(slash - pattern) : 0;
    char *path = must(strdup(pattern));

    for (char *counter; (counter = strstr(path + name, JOB_COUNTER));) {
        char *numbered = text_format("%.*s%05" PRIu64 "%s", (int)(counter - path), path, n,
                                     counter + strlen(JOB_COUNTER));
        free(path);
        path = numbered;
    }
    return path;
}

/* What the permissions of the file would be if it were written in place. */
static bool choose_mode(const char *path, mode_t *mode, struct failure *failure)
{
    struct stat status;
    mode_t mask = umask(0);

    umask(mask);
    *mode = DEFFILEMODE & ~mask;
    if (stat(path, &status) < 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(failure, EX_CANTCREAT, "cannot write %s: it is not a regular file", path);
    *mode = status.st_mode & ACCESSPERMS;
    return access(path, W_OK) == 0 || cannot_write(path, failure);
}

static void discard(struct output_file *file)
{
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
}

/* Discard `file` afterwards, even on failure. */
static FILE *begin(struct output_file *file, const char *path, struct failure *failure)
{
    mode_t mode;

    *file = (struct output_file){0};
    if (!choose_mode(path, &mode, failure))
        return NULL;
    file->path = output_resolve(path);
    if (!file->path) {
        cannot_write(path, failure);
        return NULL;
    }

    int folder_length = (int)(strrchr(file->path, '/') - file->path);
    char *temporary = text_format("%.*s/.gputask-XXXXXX", folder_length, file->path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) {
        cannot_write(path, failure);
        free(temporary);
        return NULL;
    }
    file->temporary = temporary;
    /* Some file systems have no permissions, so a failure here is ignored. */
    (void)fchmod(fd, mode);
    return must(fdopen(fd, "w"));
}

static bool diverts(const struct job_store *store)
{
    return store && store->create;
}

char *output_probe(const struct job_store *store, const char *path, struct failure *failure)
{
    if (diverts(store))
        return must(strdup(path));

    struct output_file file;
    FILE *stream = begin(&file, path, failure);
    char *resolved = NULL;

    if (stream) {
        fclose(stream);
        resolved = must(strdup(file.path));
    }
    discard(&file);
    return resolved;
}

/* Closes the stream. */
static bool fill(FILE *stream, const char *path, output_writer *write, const void *context,
                 bool sync, struct failure *failure)
{
    bool ok = write(stream, context) && fflush(stream) == 0 && !ferror(stream) &&
              (!sync || fsync(fileno(stream)) == 0);

    if (!ok)
        cannot_write(path, failure);
    if (fclose(stream) != 0 && ok)
        return cannot_write(path, failure);
    return ok;
}

bool outputs_add_with(struct outputs *outputs, const char *path, output_writer *write,
                      const void *context, struct failure *failure)
{
    if (diverts(outputs->store)) {
        FILE *stream = outputs->store->create(outputs->store->context, path, failure);
        bool ok = stream && fill(stream, path, write, context, false, failure);

        outputs->count += ok;
        return ok;
    }

    struct output_file file;
    FILE *stream = begin(&file, path, failure);
    size_t index;

    if (!stream || !fill(stream, path, write, context, true, failure)) {
        discard(&file);
        return false;
    }
    if (names_find(&outputs->by_path, file.path, &index)) {
        struct output_file *older = &outputs->files.items[index];
        discard(&(struct output_file){file.path, older->temporary});
        older->temporary = file.temporary;
    } else {
        names_set(&outputs->by_path, file.path, outputs->files.count);
        VECTOR_PUSH(&outputs->files, file);
        outputs->count++;
    }
    return true;
}

struct bytes {
    const void *data;
    size_t size;
};

static bool write_bytes(FILE *file, const void *context)
{
    const struct bytes *bytes = context;

    return bytes->size == 0 || fwrite(bytes->data, bytes->size, 1, file) == 1;
}

bool outputs_add_bytes(struct outputs *outputs, const char *path, const void *data, size_t size,
                       struct failure *failure)
{
    return outputs_add_with(outputs, path, write_bytes, &(struct bytes){data, size}, failure);
}

struct array {
    bool is_picture;
    const gputask_layout *layout;
    const void *data;
};

static bool write_array(FILE *file, const void *context)
{
    const struct array *array = context;

    return (array->is_picture ? picture_write : npy_write)(file, array->layout, array->data);
}

bool outputs_add(struct outputs *outputs, const char *path, const gputask_layout *layout,
                 const void *data, struct failure *failure)
{
    return outputs_add_with(outputs, path, write_array,
                            &(struct array){is_picture(path), layout, data}, failure);
}

bool outputs_set_aside(struct outputs *outputs, size_t count, const char *ending,
                       struct failure *failure)
{
    outputs->count = count;
    if (diverts(outputs->store))
        return outputs->store->set_aside(outputs->store->context, count, ending, failure);

    size_t kept = 0;
    names_free(&outputs->by_path);
    outputs->by_path = (struct names){0};
    for (size_t i = 0; i < outputs->files.count; i++) {
        struct output_file file = outputs->files.items[i];

        /* A file without a temporary has been renamed already, by a commit that then failed. */
        if (i < count && file.temporary) {
            char *path = text_format("%s%s", file.path, ending);
            names_set(&outputs->by_path, path, kept);
            outputs->files.items[kept++] = (struct output_file){path, file.temporary};
            file.temporary = NULL;
        }
        discard(&file);
    }
    outputs->count = outputs->files.count = kept;
    return true;
}

bool outputs_commit(struct outputs *outputs, struct failure *failure)
{
    for (size_t i = 0; i < outputs->files.count; i++) {
        struct output_file *file = &outputs->files.items[i];

        if (rename(file->temporary, file->path) < 0)
            return cannot_write(file->path, failure);
        free(file->temporary);
        file->temporary = NULL;
    }
    return true;
}

void outputs_free(struct outputs *outputs)
{
    names_free(&outputs->by_path);
    for (size_t i = 0; i < outputs->files.count; i++)
        discard(&outputs->files.items[i]);
    free(outputs->files.items);
}

bool output_write(const char *path, output_writer *write, const void *context,
                  struct failure *failure)
{
    struct outputs outputs = {0};
    bool ok = outputs_add_with(&outputs, path, write, context, failure) &&
              outputs_commit(&outputs, failure);

    outputs_free(&outputs);
    return ok;
}
