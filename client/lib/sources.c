/* The worker compiles a module from memory, so the library sends every header that the source
 * includes in quotes. Each header is named by its path relative to the source's directory. */
#include "client/lib/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/includes.h"
#include "proto/wire.h"

enum { MAX_HEADERS = 4096 };

bool source_fits(const char *name, uint64_t size, struct error *error)
{
    return size <= WIRE_MAX_MODULE ||
           error_set(error, GPUTASK_LIMIT,
                     "%s makes the module %" PRIu64 " bytes, past the limit of %d", name, size,
                     WIRE_MAX_MODULE);
}

static bool cannot_read(const char *path, struct error *error)
{
    gputask_status status = errno == ENOENT || errno == ENOTDIR ? GPUTASK_NOT_FOUND
                            : errno == EACCES                   ? GPUTASK_DENIED
                                                                : GPUTASK_INVALID;

    return error_set(error, status, "cannot read %s: %s", path, strerror(errno));
}

static bool read_open_file(int fd, const char *path, uint64_t used, ProtobufCBinaryData *data,
                           struct error *error)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return cannot_read(path, error);
    if (!S_ISREG(file.st_mode))
        return error_set(error, GPUTASK_INVALID, "%s is not a regular file", path);
    size_t size = (size_t)file.st_size;
    if (!source_fits(path, used + size, error))
        return false;
    data->data = malloc(size + 1);
    if (!data->data)
        return error_no_memory(error);

    while (data->len < size) {
        ssize_t got = read(fd, data->data + data->len, size - data->len);
        if (got == 0)
            break;
        if (got > 0)
            data->len += (size_t)got;
        else if (errno != EINTR)
            return cannot_read(path, error);
    }
    return true;
}

bool source_read(const char *path, uint64_t used, ProtobufCBinaryData *data, struct error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    *data = (ProtobufCBinaryData){0};
    if (fd < 0)
        return cannot_read(path, error);
    bool whole = read_open_file(fd, path, used, data, error);
    close(fd);
    return whole;
}

/* The length of the path's directory, with its last slash. */
static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash + 1 - path) : 0;
}

/* Takes ".", ".." and doubled slashes out of a relative path, but for ".." at its start. */
static void normalize(char *path)
{
    char *end = path, *floor = path;

    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool is_parent = length == 2 && part[0] == '.' && part[1] == '.';

        if (is_parent && end > floor) {
            char *slash = memrchr(floor, '/', (size_t)(end - floor));
            end = slash ? slash : floor;
        } else if (length != 1 || part[0] != '.') {
            if (end > path)
                *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
            if (is_parent)
                floor = end;
        }
        part += length;
    }
    *end = '\0';
}

/* Adds a header. It takes ownership of the contents, even on failure. */
static bool keep(struct headers *headers, const char *name, const char *path,
                 ProtobufCBinaryData contents, struct error *error)
{
    size_t last = headers->count;

    if (!headers->names) {
        headers->names = calloc(MAX_HEADERS, sizeof *headers->names);
        headers->paths = calloc(MAX_HEADERS, sizeof *headers->paths);
        headers->contents = calloc(MAX_HEADERS, sizeof *headers->contents);
    }
    if (last < MAX_HEADERS && headers->names && headers->paths && headers->contents) {
        headers->names[last] = strdup(name);
        headers->paths[last] = strdup(path);
        headers->contents[last] = contents;
        headers->count++;
        headers->bytes += contents.len;
        return (headers->names[last] && headers->paths[last]) || error_no_memory(error);
    }
    free(contents.data);
    if (last < MAX_HEADERS)
        return error_no_memory(error);
    return error_set(error, GPUTASK_LIMIT, "%s is past the limit of %d included files", name,
                     MAX_HEADERS);
}

static bool stat_directory(const char *path, struct stat *status, struct error *error)
{
    char directory[2 * PATH_MAX];

    snprintf(directory, sizeof directory, "%.*s.", directory_length(path), path);
    return stat(directory, status) == 0 || cannot_read(path, error);
}

/* Normalizing removes "..", which leads elsewhere after a symbolic link. So two paths can get
 * the same name. They must then lead to the same directory, because the file's own includes
 * depend on that. */
static bool check_same_place(const char *path, const char *known, struct error *error)
{
    struct stat one, other;

    if (strcmp(path, known) == 0)
        return true;
    if (!stat_directory(path, &one, error) || !stat_directory(known, &other, error))
        return false;
    return (one.st_dev == other.st_dev && one.st_ino == other.st_ino) ||
           error_set(error, GPUTASK_INVALID,
                     "%s and %s would travel as one file, but a symbolic link makes them two: "
                     "include them by paths without the link",
                     path, known);
}

/* The source, whose name is "", or a header. */
struct includer {
    const char *name, *path;
};

static bool look_beside(struct headers *headers, struct includer includer, struct include included,
                        struct error *error)
{
    char name[PATH_MAX], path[2 * PATH_MAX];
    ProtobufCBinaryData contents;

    if (snprintf(name, sizeof name, "%.*s%.*s", directory_length(includer.name), includer.name,
                 included.length, included.name) >= (int)sizeof name)
        return error_set(error, GPUTASK_LIMIT, "an included path is past the limit of %d bytes",
                         PATH_MAX - 1);
    snprintf(path, sizeof path, "%.*s%.*s", directory_length(includer.path), includer.path,
             included.length, included.name);
    normalize(name);
    /* The name is the same beside the source, where a missing file is looked for next. */
    if (includer.name[0] && directory_length(includer.name) == 0 && access(path, F_OK) < 0)
        return cannot_read(path, error);
    for (size_t i = 0; i < headers->count; i++)
        if (strcmp(headers->names[i], name) == 0)
            return check_same_place(path, headers->paths[i], error);

    if (source_read(path, headers->bytes, &contents, error))
        return keep(headers, name, path, contents, error);
    free(contents.data);
    return false;
}

static bool gather_from(struct headers *headers, struct includer source, struct includer includer,
                        ProtobufCBinaryData text, struct error *error)
{
    struct scanner scanner = scanner_of(text.data, text.len);
    struct include included;

    while (next_include(&scanner, &included)) {
        if (included.name[0] == '/' || look_beside(headers, includer, included, error))
            continue;
        if (error->status == GPUTASK_NOT_FOUND && includer.name[0] &&
            look_beside(headers, source, included, error))
            continue;
        if (error->status != GPUTASK_NOT_FOUND)
            return error_set(error, error->status, "included by %s: %s",
                             includer.name[0] ? includer.name : includer.path, error->text);
    }
    return true;
}

static bool gather_all(struct headers *headers, const char *path, ProtobufCBinaryData text,
                       struct error *error)
{
    struct includer source = {"", path};

    if (!gather_from(headers, source, source, text, error))
        return false;
    for (size_t i = 0; i < headers->count; i++)
        if (!gather_from(headers, source, (struct includer){headers->names[i], headers->paths[i]},
                         headers->contents[i], error))
            return false;
    return true;
}

bool headers_gather(struct headers *headers, const char *path, ProtobufCBinaryData source,
                    struct error *error)
{
    headers->bytes = source.len;
    if (!gather_all(headers, path, source, error))
        return false;
    /* Gather once more, because a later header may have taken the name of one that was missing. */
    return headers->count == 0 || gather_all(headers, path, source, error);
}

bool headers_copy(struct headers *headers, const char *path, uint64_t source_size,
                  const gputask_header *given, size_t count, struct error *error)
{
    headers->bytes = source_size;
    for (size_t i = 0; i < count; i++) {
        size_t size = given[i].size;
        if (!given[i].name || (size > 0 && !given[i].data))
            return error_set(error, GPUTASK_INVALID, "header %zu has no name or no data", i + 1);
        if (strlen(given[i].name) >= PATH_MAX)
            return error_set(error, GPUTASK_LIMIT,
                             "the name of header %zu is past the limit of %d bytes", i + 1,
                             PATH_MAX - 1);
        if (!source_fits(path, size, error) || !source_fits(path, headers->bytes + size, error))
            return false;
        ProtobufCBinaryData copy = {size, malloc(size + 1)};
        if (!copy.data)
            return error_no_memory(error);
        if (size > 0)
            memcpy(copy.data, given[i].data, size);
        if (!keep(headers, given[i].name, "", copy, error))
            return false;
    }
    return true;
}

void headers_free(struct headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->names[i]);
        free(headers->paths[i]);
        free(headers->contents[i].data);
    }
    free(headers->names);
    free(headers->paths);
    free(headers->contents);
}
