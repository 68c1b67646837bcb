#include "daemon/compile/inspect.h"

#include <gputask.h>
#include <stdlib.h>
#include <string.h>

#include "common/types.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ runtime has no C header for it.
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

static bool remove_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), removed = strlen(suffix);

    if (length < removed || strcmp(text + length - removed, suffix) != 0)
        return false;
    text[length - removed] = '\0';
    return true;
}

/* Returns whether `const` was among them. */
static bool remove_qualifiers(char *type)
{
    remove_suffix(type, " restrict");
    remove_suffix(type, " volatile");
    return remove_suffix(type, " const");
}

static bool is_number_of(const char *type, const struct type_info *info)
{
    return strcmp(type, info->c_name) == 0 || (info->c_alias && strcmp(type, info->c_alias) == 0);
}

/* One of CUDA's vector types, such as uint4. */
static bool is_vector_of(const char *type, const struct type_info *info)
{
    for (const char *const *name = info->vector_names; *name; name++) {
        size_t length = strlen(*name);
        if (strncmp(type, *name, length) == 0 && type[length] >= '1' && type[length] <= '4' &&
            type[length + 1] == '\0')
            return true;
    }
    return false;
}

/* Overwrites `type`. Returns whether it is fully known. */
static bool read_type(char *type, struct gputask_value *value)
{
    remove_qualifiers(type);
    /* A pointer to an array is spelled "float const (*) [4]". */
    char *array = strchr(type, '<') ? NULL : strstr(type, " (*) [");
    if (array)
        *array = '\0';
    bool is_pointer = array || remove_suffix(type, "*");
    if (is_pointer) {
        value->kind = GPUTASK_VALUE_POINTER;
        value->read_only = remove_qualifiers(type);
    }
    if (is_pointer && remove_suffix(type, "*"))
        value->types = 1 << GPUTASK_U64;
    for (gputask_type i = TYPE_FIRST; i < TYPE_COUNT && !value->types; i++) {
        bool is_number = is_number_of(type, &type_table[i]);
        if (is_number || is_vector_of(type, &type_table[i]))
            value->types = 1 << i;
        if (is_number && !is_pointer)
            value->kind = GPUTASK_VALUE_NUMBER;
    }
    return value->types || strcmp(type, "void") == 0;
}

static int nesting(char c)
{
    return (c == '(' || c == '<') - (c == ')' || c == '>');
}

/* What stands in the parentheses that end the text, or NULL. */
static char *parameter_list(char *text)
{
    if (!remove_suffix(text, ")"))
        return NULL;
    int depth = 0;
    for (size_t i = strlen(text); i-- > 0;)
        if ((depth += nesting(text[i])) > 0)
            return text[i] == '(' ? text + i + 1 : NULL;
    return NULL;
}

bool signature_of_symbol(signature *to, const char *symbol)
{
    enum { NO_MEMORY = -1 };
    int status = 0;
    char *text = strncmp(symbol, "_Z", 2) == 0 && strlen(symbol) <= NAME_MAX_LENGTH
                     ? __cxa_demangle(symbol, NULL, NULL, &status)
                     : NULL;
    if (status == NO_MEMORY)
        out_of_memory();
    char *at = text ? parameter_list(text) : NULL;
    bool complete = at != NULL;

    while (at && *at) {
        char *type = at;
        for (int depth = 0; *at && (depth > 0 || *at != ','); at++)
            depth += nesting(*at);
        if (*at)
            *at++ = '\0';
        struct gputask_parameter parameter = {0};
        complete &= read_type(type + strspn(type, " "), &parameter.whole);
        VECTOR_PUSH(to, parameter);
    }
    free(text);
    return complete;
}
