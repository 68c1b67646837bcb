#include "daemon/compile/inspect.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/must.h"

static bool is_word(char c)
{
    return c && strchr(IDENTIFIER_CHARACTERS, c);
}

char *name_normalize(const char *name)
{
    char *normal = must(malloc(2 * strlen(name) + 1));
    char *end = normal;

    for (const char *at = name; *at; at++) {
        if (!isspace((unsigned char)*at))
            *end++ = *at;
        if (*at == ',' ||
            (isspace((unsigned char)*at) && end > normal &&
             ((is_word(end[-1]) && is_word(at[1])) || (end[-1] == at[1] && strchr("+-", at[1])))))
            *end++ = ' ';
    }
    *end = '\0';
    return normal;
}

bool name_is_valid(const char *name)
{
    size_t length = strspn(name, IDENTIFIER_CHARACTERS ":<>, *&()[]+-.");
    int depth = 0;

    for (size_t i = 0; i < length && depth >= 0; i++)
        depth += (name[i] == '(') - (name[i] == ')');
    return length > 0 && length <= NAME_MAX_LENGTH && name[length] == '\0' && depth == 0;
}

bool name_is_plain(const char *name)
{
    return name[strspn(name, IDENTIFIER_CHARACTERS ":")] == '\0';
}

/* In the Itanium ABI a plain name is _Z, N if it is nested, and each part after its length. */
char *name_of_symbol(const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0)
        return must(strdup(symbol));

    bool nested = symbol[2] == 'N';
    const char *at = symbol + 2 + nested;
    char *name = must(calloc(2, strlen(symbol)));
    char *end = name;

    do {
        char *part;
        size_t length = strtoul(at + (*at == 'L'), &part, 10);
        if (length == 0 || length > strlen(part))
            break;
        at = part + length;
        if (strncmp(part, "_GLOBAL__N", 10) != 0 && strncmp(part, "_INTERNAL_", 10) != 0)
            end = mempcpy(end > name ? stpcpy(end, "::") : end, part, length);
    } while (nested);

    if (end > name && (nested ? *at == 'E' : *at != 'I'))
        return name;
    free(name);
    return NULL;
}
