#include "client/job/lines.h"

#include <ctype.h>

#include "common/must.h"

yaml_encoding_t lines_encoding(const unsigned char *file, size_t size)
{
    if (size >= 2 && memcmp(file, "\xff\xfe", 2) == 0)
        return YAML_UTF16LE_ENCODING;
    if (size >= 2 && memcmp(file, "\xfe\xff", 2) == 0)
        return YAML_UTF16BE_ENCODING;
    return YAML_UTF8_ENCODING;
}

char *lines_outline(const unsigned char *file, size_t size, yaml_encoding_t encoding)
{
    bool wide = encoding == YAML_UTF16LE_ENCODING || encoding == YAML_UTF16BE_ENCODING;
    bool big_endian = encoding == YAML_UTF16BE_ENCODING;
    size_t start = wide ? 2 : size >= 3 && memcmp(file, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    char *outline = must(calloc(size + 1, 1));
    size_t length = 0;

    for (size_t i = start; i + wide < size; i += 1 + wide) {
        unsigned unit = wide ? file[i + big_endian] | file[i + !big_endian] << 8 : file[i];
        bool trailing = wide ? (unit & 0xfc00) == 0xdc00 : (unit & 0xc0) == 0x80;

        if (!trailing)
            outline[length++] = (char)(unit < 0x80 ? unit : (unsigned)*LINES_NOT_ASCII);
    }
    return outline;
}

bool lines_break(const char *character)
{
    return *character == '\n' || (*character == '\r' && character[1] != '\n');
}

yaml_mark_t lines_end(const char *outline)
{
    yaml_mark_t mark = {0};

    for (; *outline; outline++) {
        mark.line += lines_break(outline);
        mark.column = lines_break(outline) ? 0 : mark.column + 1;
    }
    return mark;
}

/* How many characters of the file, from `next` on, make one of the scalar. `*blank` says whether
 * that one is white space, or nothing at all. */
static size_t spelling_length(const char *next, yaml_scalar_style_t style, bool *blank)
{
    *blank = isspace((unsigned char)*next);
    if (style == YAML_SINGLE_QUOTED_SCALAR_STYLE && *next == '\'')
        return 2;
    if (style != YAML_DOUBLE_QUOTED_SCALAR_STYLE || *next != '\\')
        return 1;
    *blank = strchr("ntrfv \t\r\n", next[1]) != NULL;
    switch (next[1]) {
    case '\r':
    case '\n':
        return 1;
    case 'x':
        return 4;
    case 'u':
        return 6;
    case 'U':
        return 10;
    default:
        return 2;
    }
}

/* Folding changes only white space, so the other characters of the file and of the scalar can be
 * walked in step. */
struct line_start *lines_of_scalar(const char *outline, const yaml_event_t *scalar)
{
    yaml_scalar_style_t style = scalar->data.scalar.style;
    const unsigned char *text = scalar->data.scalar.value;
    const char *next = outline + scalar->start_mark.index;
    const char *end = outline + scalar->end_mark.index;
    struct line_start start = {.line = (uint32_t)scalar->start_mark.line + 1};
    VECTOR(struct line_start) starts = {0};

    /* The anchor and the tag, and then the block's header or the opening quote, are not text. */
    for (; next < end && strchr("&! \t\r\n", *next); next++) {
        next += strcspn(next, " \t\r\n");
        start.line += lines_break(next);
    }
    if (style == YAML_LITERAL_SCALAR_STYLE || style == YAML_FOLDED_SCALAR_STYLE)
        next += strcspn(next, "\r\n");
    else
        next += style != YAML_PLAIN_SCALAR_STYLE;

    for (bool blank; next < end;) {
        size_t length = spelling_length(next, style, &blank);

        start.line += lines_break(next);
        start.continued |= *next == '\\' && blank && length == 1;
        next += length;
        while (isspace(text[start.offset]))
            start.offset++;
        if (blank || !text[start.offset])
            continue;
        if (starts.count == 0 || starts.items[starts.count - 1].line != start.line)
            VECTOR_PUSH(&starts, start);
        start.continued = false;
        do
            start.offset++;
        while ((text[start.offset] & 0xc0) == 0x80);
    }
    VECTOR_PUSH(&starts, (struct line_start){0});
    return starts.items;
}
