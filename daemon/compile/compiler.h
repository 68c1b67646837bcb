/* What turns CUDA source into an image that a device can load. It is called only in the compiling
 * child, so it may block, and may be killed at any moment. */
#ifndef COMPILE_COMPILER_H
#define COMPILE_COMPILER_H

#include <ctype.h>
#include <stdio.h>

#include "common/error.h"

/* A header that sources may include. A list ends with a NULL name; embed.py writes them. */
struct embedded_file {
    const char *name;
    const char *text;
};

struct compilation {
    const char *target;
    const char *source;   /* A file in the working directory, where the compiler may write too. */
    const char *include;  /* The directory of the embedded headers. */
    const char *standard; /* Such as "-std=c++17". */
    /* As NVRTC spells them. They only permit shortcuts, so a compiler may ignore them. */
    size_t tuning_count;
    const char *const *tuning;
    size_t name_count;
    const char *const *names; /* Of kernels, in C++. */
    uint64_t memory_limit;
    /* The source ends with descriptions of kernels, from describe.h. A compiler that needs names
     * then also writes `stores`. Any other writes only the listing. */
    bool described;
    /* The source begins with gputask's headers for a map, and `include` outlasts the request. */
    bool is_map;
};

/* Goes before a line that has a kernel's name, so that its errors can be told from the source's. */
#define COMPILER_NAME_LINE "#line 1 \"gputask-name\"\n"
#define COMPILER_CASTS_CONST "casts const away\n"

/* A qualified name finds the source's own kernel, and not a CUDA function that is called the same.
 */
static inline const char *scope_of(const char *name)
{
    return isalpha((unsigned char)*name) || *name == '_' ? "::" : "";
}

struct compiler_output {
    FILE *image;
    FILE *symbols; /* For each name, a line with what function_find() takes. */
    FILE *listing; /* The image as assembly text, if its constants look like variables. */
    /* Where that is known, a line of three numbers: a described kernel, its parameter, and 1 if it
     * stores through that, or else 0. Also the line COMPILER_CASTS_CONST, if the source does. */
    FILE *stores;
    FILE *log; /* Errors only, as "file:line: ...". */
};

struct compiler {
    const struct embedded_file *headers;
    /* An image has only the kernels that were named, and not every plain one too. */
    bool needs_names;
    /* Called once, first. Writes what identifies this compiler, for the cache's key. */
    bool (*open)(const char *target, FILE *identity, struct error *error);
    /* Optional. Does what it can ahead of a map like this one, which has no source yet. */
    void (*prepare)(const struct compilation *map);
    /* GPUTASK_COMPILE for a fault in the source, and GPUTASK_NO_MEMORY at the memory limit. */
    gputask_status (*compile)(const struct compilation *compilation,
                              const struct compiler_output *output);
};

extern const struct compiler host_compiler;
extern const struct compiler cuda_compiler;

#endif
