/* The C++ names of kernels. */
#ifndef WORKER_NAMES_H
#define WORKER_NAMES_H

#include <stdbool.h>
#include <string.h>

enum { NAME_MAX_LENGTH = 4096 };

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Of the identifier that `text` begins with; 0 if there is none. */
size_t identifier_length(const char *text);

/* A copy to free(), spaced in one standard way. */
char *name_normalize(const char *name);
/* Whether it can be written into source without ending the expression that it stands in. */
bool name_is_valid(const char *name);
/* Whether it is only an identifier, perhaps in namespaces. */
bool name_is_plain(const char *name);
/* The plain name of a function's symbol, to free(); NULL for a template's instance. */
char *name_of_symbol(const char *symbol);

#endif
