#include "daemon/compile/child.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/compile/inspect.h"

enum effect { STANDARD, TUNING, FAST_MATH, NO_EFFECT };

/* Each may begin with one dash or two. */
static const struct {
    const char *pattern;
    enum effect effect;
} known[] = {
    {"std=c++@(11|14|17|20)", STANDARD},
    {"@(use_fast_math|ffast-math)", FAST_MATH},
    {"@(fmad|ftz|prec-div|prec-sqrt)=@(true|false)", TUNING},
    {"maxrregcount=[1-9]?([0-9])?([0-9])", TUNING},
    {"@(lineinfo|generate-line-info|extra-device-vectorization)", TUNING},
    {"@(O[0-3]|w|expt-relaxed-constexpr|?(expt-)extended-lambda)", NO_EFFECT},
};

static bool write_macro(FILE *lines, char kind, const char *macro, struct error *error)
{
    size_t length = identifier_length(macro);
    const char *value = strchrnul(macro, '=');

    if (length == 0 || (macro[length] && (kind == 'U' || !strchr("=(", macro[length]))))
        return error_set(error, GPUTASK_INVALID, "the option -%c%.200s does not name a macro", kind,
                         macro);
    if (strpbrk(macro, "\r\n") || strstr(macro, "/*") || macro[strlen(macro) - 1] == '\\')
        return error_set(error, GPUTASK_INVALID, "the value of -D%.*s must be one plain line",
                         (int)length, macro);
    fprintf(lines, "#undef %.*s\n", (int)length, macro);
    if (kind == 'D')
        fprintf(lines, "#define %.*s %s\n", (int)(value - macro), macro, *value ? value + 1 : "1");
    return true;
}

static bool apply(struct options *options, const char *option, struct error *error)
{
    const char *one_dash = strncmp(option, "--", 2) == 0 ? option + 1 : option;

    for (size_t i = 0; i < COUNT_OF(known) && *one_dash == '-'; i++) {
        if (fnmatch(known[i].pattern, one_dash + 1, FNM_EXTMATCH) != 0)
            continue;
        if (known[i].effect == STANDARD)
            options->standard = one_dash;
        else if (known[i].effect != NO_EFFECT)
            VECTOR_PUSH(&options->tuning, known[i].effect == TUNING ? one_dash : "-use_fast_math");
        return true;
    }
    if (strncmp(option, "-I", 2) == 0)
        return error_set(error, GPUTASK_INVALID,
                         "the option %.200s is not supported: include files in quotes, by their "
                         "path from the source, and they travel with it",
                         option);
    return error_set(error, GPUTASK_INVALID,
                     "the option '%.200s' is not supported; those that are include -D, -U, "
                     "-std=c++11 to -std=c++20, --use_fast_math, --fmad= and --maxrregcount=",
                     option);
}

bool options_parse(struct options *options, struct bytes given, struct error *error)
{
    size_t size;
    bool ok = true;

    *options = (struct options){.standard = "-std=c++17"};
    FILE *lines = must_memstream(&options->macros, &size);
    while (ok && given.size) {
        const char *option = record_take(&given).data;
        if (strncmp(option, "-D", 2) == 0 || strncmp(option, "-U", 2) == 0)
            ok = write_macro(lines, option[1], option[2] ? option + 2 : record_take(&given).data,
                             error);
        else
            ok = apply(options, option, error);
    }
    fclose(lines);
    return ok;
}

void options_free(struct options *options)
{
    free(options->tuning.items);
    free(options->macros);
}
