/* Writes a module's source, its headers and gputask's own headers as files, for a compiler to read.
 *
 * A header may be named `../common.h`, so the source goes into a folder that is nested deeply
 * enough to keep all the headers inside the workspace. */
#include "daemon/compile/child.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

#include "common/util.h"

#define INCLUDE_FOLDER "gputask-include"
#define SOURCE_FOLDER "gputask-source"
#define NESTING_FOLDER "+" /* Short, and no likely name of a header's folder. */

enum { MAX_LEVELS_UP = 64, FTW_DESCRIPTORS = 16 };

/* Headers whose contents every source has from its prelude. */
static const char *const empty_headers[] = {
    "float.h",
    "limits.h",
    "math.h",
    "stdbool.h",
    "stddef.h",
    "stdio.h",
    "stdlib.h",
    "string.h",
    "time.h",
    "cfloat",
    "climits",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_launch_parameters.h",
};

static const struct embedded_file forwarding_headers[] = {
    {"inttypes.h", "#include <stdint.h>\n"},     {"cassert", "#include <assert.h>\n"},
    {"cinttypes", "#include <gputask/std.h>\n"}, {"cmath", "#include <gputask/std.h>\n"},
    {"cstddef", "#include <gputask/std.h>\n"},   {"cstdint", "#include <gputask/std.h>\n"},
    {"cstdio", "#include <gputask/std.h>\n"},    {"cstdlib", "#include <gputask/std.h>\n"},
    {"cstring", "#include <gputask/std.h>\n"},   {NULL, NULL},
};

static bool cannot_write(const char *name, struct error *error)
{
    return error_set(error, GPUTASK_FAILED, "cannot write a temporary copy of %.200s: %s", name,
                     strerror(errno));
}

/* Creates the parent directories of the file. */
static void make_directories(const char *name)
{
    char *path = must(strdup(name));

    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    free(path);
}

static FILE *create(const char *name)
{
    make_directories(name);
    return fopen(name, "we");
}

static bool finish(FILE *file, const char *name, struct error *error)
{
    bool written = !ferror(file);

    return (fclose(file) == 0 && written) || cannot_write(name, error);
}

static bool write_embedded(const struct embedded_file *files, struct error *error)
{
    for (; files->name; files++) {
        FILE *file = create(files->name);
        if (!file)
            return cannot_write(files->name, error);
        fputs(files->text, file);
        if (!finish(file, files->name, error))
            return false;
    }
    return true;
}

static bool enter(const char *directory, struct error *error)
{
    return (mkdir(directory, 0700) == 0 && chdir(directory) == 0) || cannot_write(directory, error);
}

/* Into the working directory, unless that is the root and has them. */
static bool write_includes(struct workspace *workspace, const struct compiler *compiler,
                           struct error *error)
{
    struct embedded_file empty[COUNT_OF(empty_headers) + 1] = {{0}};

    for (size_t i = 0; i < COUNT_OF(empty_headers); i++)
        empty[i] = (struct embedded_file){empty_headers[i], ""};
    bool ok = workspace->has_includes && !workspace->is_nested
                  ? chdir(INCLUDE_FOLDER) == 0 || cannot_write("the headers", error)
                  : enter(INCLUDE_FOLDER, error) && write_embedded(empty, error) &&
                        write_embedded(forwarding_headers, error) &&
                        write_embedded(common_headers, error) &&
                        write_embedded(compiler->headers, error);
    workspace->has_includes |= ok && !workspace->is_nested;
    return ok && ((getcwd(workspace->include, sizeof workspace->include) && chdir("..") == 0) ||
                  cannot_write("the headers", error));
}

/* If the line includes a file by an absolute path or by a macro, returns what follows `include`. */
static const char *untracked_include(const char *line)
{
    line += strspn(line, " \t");
    if (*line++ != '#')
        return NULL;
    line += strspn(line, " \t");
    if (strncmp(line, "include", strlen("include")) != 0)
        return NULL;
    line += strlen("include");
    line += strspn(line, " \t");
    return (*line == '"' || *line == '<' ? line[1] == '/' : !strchr("/\\", *line)) ? line : NULL;
}

/* A file that the client did not send is not in the cache's key, so an edit to it would be missed.
 * A line that includes one becomes an #error, which fires only where the #include would. */
static bool write_text(FILE *file, const char *name, struct bytes text, struct error *error)
{
    const char *line = without_byte_order_mark(text.data);

    if (strlen(text.data) != text.size)
        return error_set(error, GPUTASK_COMPILE,
                         "%s holds a NUL byte: it is binary, or UTF-16 that must be saved as UTF-8",
                         name);
    while (*line) {
        const char *included = untracked_include(line);
        if (included) {
            fputs("#error a file travels with the source only if it is included by a relative "
                  "path, unlike ",
                  file);
            line = included;
        }
        size_t length = strcspn(line, "\r\n");
        fwrite(line, 1, length, file);
        fputc('\n', file);
        line += length;
        line += *line == '\r';
        line += *line == '\n';
    }
    fputc('\n', file); /* In case the last line ends in a backslash. */
    return true;
}

static bool write_file(const char *path, const char *name, const char *macros, struct bytes text,
                       struct error *error)
{
    FILE *file = create(path);

    if (!file)
        return cannot_write(name, error);
    if (macros) {
        fprintf(file, "#include <gputask/prelude.h>\n#line 1 \"options\"\n%s", macros);
        fputs("#include <assert.h>\n#line 1 \"", file); /* For -DNDEBUG. */
        for (const char *at = name; *at; at++)
            fprintf(file, strchr("\"\\", *at) ? "\\%c" : "%c",
                    (unsigned char)*at < ' ' ? '?' : *at);
        fputs("\"\n", file);
    }
    bool ok = write_text(file, name, text, error);
    return finish(file, name, error) && ok;
}

/* How far above the source's directory a header's path starts, or -1 if it is not normalized. */
static int levels_up(const char *path)
{
    int levels = 0;

    for (; strncmp(path, "../", 3) == 0 && levels < MAX_LEVELS_UP; path += 3)
        levels++;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return -1;
        path += length;
        if (!*path)
            return levels;
    }
}

/* Whether `far` goes up further than `near`, and may come down again to the same place. */
static bool may_lead_to(const char *far, const char *near)
{
    int far_levels = levels_up(far), near_levels = levels_up(near);

    if (far_levels <= near_levels)
        return false;
    far += far_levels * strlen("../");
    for (int level = far_levels; level > near_levels; level--) {
        if (!(far = strchr(far, '/')))
            return false;
        far++;
    }
    return strcmp(far, near + near_levels * strlen("../")) == 0;
}

/* `#pragma once` must see one file where two paths lead to it. Returns the other path, among the
 * headers before this one. */
static const char *same_file(struct bytes headers, const char *path, struct bytes text)
{
    for (const char *other; (other = record_take(&headers).data) != path;) {
        struct bytes contents = record_take(&headers);
        if (contents.size == text.size && strcmp(basename(other), basename(path)) == 0 &&
            (may_lead_to(path, other) || may_lead_to(other, path)) &&
            memcmp(contents.data, text.data, text.size) == 0)
            return other;
    }
    return NULL;
}

/* g++ takes files with equal contents and times for one file, so each gets its own time. */
static bool write_header(const struct source *source, time_t number, const char *path,
                         struct bytes text, struct error *error)
{
    const char *same = same_file(source->headers, path, text);

    make_directories(path);
    if (same && link(same, path) == 0)
        return true;
    return write_file(path, path, NULL, text, error) &&
           (utime(path, &(struct utimbuf){number, number}) == 0 || cannot_write(path, error));
}

/* An #include of "../" whose file was not sent must not find one in $TMPDIR, which others can write
 * to. It is also searched for from the embedded headers, so both lie this deep. */
static bool descend(struct workspace *workspace, const struct source *source, struct error *error)
{
    workspace->is_nested = memmem(source->packed.data, source->packed.size, "../", strlen("../"));
    for (int level = 0; workspace->is_nested && level < MAX_LEVELS_UP; level++)
        if (!enter(NESTING_FOLDER, error))
            return false;
    return true;
}

bool workspace_fill(struct workspace *workspace, const struct compiler *compiler,
                    const struct source *source, const char *macros, struct error *error)
{
    for (struct bytes rest = source->headers; rest.size; record_take(&rest)) {
        const char *path = record_take(&rest).data;
        if (levels_up(path) < 0)
            return error_set(error, GPUTASK_INVALID,
                             "%s: the header '%.200s' needs a plain relative path, at most %d "
                             "directories up",
                             source->name, path, MAX_LEVELS_UP);
    }
    workspace->is_filled = true;
    bool ok = descend(workspace, source, error) && write_includes(workspace, compiler, error) &&
              enter(SOURCE_FOLDER, error);
    time_t number = 0;
    for (struct bytes rest = source->headers; ok && rest.size;) {
        const char *path = record_take(&rest).data;
        ok = write_header(source, ++number, path, record_take(&rest), error);
    }
    return ok && write_file(WORKSPACE_SOURCE, source->name, macros, source->text, error);
}

bool workspace_use_alternative(const struct source *source, const char *macros, struct error *error)
{
    return write_file(WORKSPACE_SOURCE, source->name, macros, source->alternative, error);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

void remove_tree(const char *path)
{
    nftw(path, remove_entry, FTW_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

bool workspace_clear(struct workspace *workspace, const struct compiler *compiler)
{
    const char *folder = workspace->is_nested ? NESTING_FOLDER : SOURCE_FOLDER;
    struct error unused;

    if (chdir(workspace->root) != 0)
        return false;
    remove_tree(folder);
    workspace->is_filled = workspace->is_nested = false;
    return access(folder, F_OK) != 0 && write_includes(workspace, compiler, &unused);
}
