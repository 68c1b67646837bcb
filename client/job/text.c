#include "client/job/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/must.h"

/* Returns the length of the character at `bytes`, or 0 if they are not UTF-8. */
static size_t decode(const unsigned char *bytes, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = 0;

    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    while (bytes[0] & (0x80 >> length))
        length++;
    if (length < 2 || length > 4)
        return 0;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < least[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

/* This includes the characters that break a line or change its direction, and the two that XML
 * does not allow. */
static bool is_control(uint32_t character)
{
    return character < ' ' || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069) || character == 0xfffe ||
           character == 0xffff;
}

static bool is_kept(uint32_t character, enum text_controls controls)
{
    if (character == '\n' || character == '\t')
        return controls != TEXT_ONE_LINE;
    return controls == TEXT_KEEP_ALL || !is_control(character);
}

char *text_escape(const char *text, enum text_controls controls)
{
    char *escaped = must(malloc(strlen(text) * 4 + 1));
    char *end = escaped;

    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        uint32_t character;
        size_t length = decode(next, &character);

        if (length > 0 && is_kept(character, controls)) {
            end = mempcpy(end, next, length);
            next += length;
        } else {
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", *next++);
        }
    }
    *end = '\0';
    return escaped;
}

void text_quote(FILE *out, const char *text)
{
    char *line = text_escape(text, TEXT_ONE_LINE);

    fputc('"', out);
    for (const char *next = line; *next; next++) {
        if (*next == '"' || *next == '\\')
            fputc('\\', out);
        fputc(*next, out);
    }
    fputc('"', out);
    free(line);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    return text;
}

uint32_t text_first_not_ascii(const char *text)
{
    uint32_t character;

    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        if (decode(next, &character) > 1)
            return character;
    return 0;
}

bool text_ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text);

    return length >= strlen(ending) && strcasecmp(text + length - strlen(ending), ending) == 0;
}
