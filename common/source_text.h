/* For reading C++ source. */
#ifndef COMMON_SOURCE_TEXT_H
#define COMMON_SOURCE_TEXT_H

#include <ctype.h>
#include <string.h>

#define IDENTIFIER_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Of the identifier that `text` begins with; 0 if there is none. */
static inline size_t identifier_length(const char *text)
{
    return isdigit((unsigned char)*text) ? 0 : strspn(text, IDENTIFIER_CHARACTERS);
}

/* Editors put one at the start of a text, and compilers do not all expect it. */
static inline const char *without_byte_order_mark(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

#endif
