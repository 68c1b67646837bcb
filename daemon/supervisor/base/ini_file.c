/* Reads an INI file as people save it, and refuses what inih would misread. */
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"

struct parser {
    FILE *file;
    struct ini_reader *reader;
    struct error *error; /* Its status is GPUTASK_OK until the first failure. */
};

/* We parse headings, because inih skips empty sections, cuts long names and ignores text after. */
static bool take_heading(struct ini_reader *reader, const char *line, struct error *error)
{
    char text[INI_LINE_LIMIT];

    line += strspn(line, " \t");
    const char *end = strchr(line, ']');
    if (*line != '[' || !end)
        return true;

    if (!strchr(";#\r", end[1 + strspn(end + 1, " \t")]))
        return error_set(error, GPUTASK_INVALID, "a heading must stand alone on its line");
    line += 1 + strspn(line + 1, " \t");
    while (end > line && strchr(" \t", end[-1]))
        end--;
    snprintf(text, sizeof text, "%.*s", (int)(end - line), line);
    return reader->heading(reader, text, error);
}

/* Pasted text has no-break and zero-width spaces, and joined files have byte-order marks. They
 * become spaces, because an error message could not show them. */
static void blank_out_invisibles(char *line)
{
    static const char *const invisibles[] = {"\u00a0", "\u200b", "\ufeff"};

    for (size_t i = 0; i < COUNT_OF(invisibles); i++) {
        for (char *found = line; (found = strstr(found, invisibles[i]));) {
            const char *rest = found + strlen(invisibles[i]);

            *found = ' ';
            memmove(found + 1, rest, strlen(rest) + 1);
        }
    }
}

/* Refuses a line that inih would silently cut short. */
static bool read_line(FILE *file, char *line, int size, struct error *error)
{
    int length = 0;

    for (int c; (c = getc(file)) != EOF && c != '\n'; line[length++] = (char)c) {
        if (c == '\0')
            return error_set(error, GPUTASK_INVALID, "this is not UTF-8 text; save it as that");
        if (c != '\r' && length > 0 && line[length - 1] == '\r')
            return error_set(error, GPUTASK_INVALID, "lines must end in LF or CRLF, not CR alone");
        if (length == size - 1)
            return error_set(error, GPUTASK_INVALID, "past the line length limit of %d", length);
    }
    if (ferror(file))
        return error_set(error, GPUTASK_INVALID, "cannot read it: %s", strerror(errno));
    line[length] = '\0';
    blank_out_invisibles(line);
    return true;
}

static char *next_line(char *line, int size, void *context)
{
    struct parser *parser = context;

    if (feof(parser->file))
        return NULL;
    parser->reader->line++;
    bool ok = read_line(parser->file, line, size, parser->error) &&
              take_heading(parser->reader, line, parser->error);
    return ok ? line : NULL;
}

static int on_key(void *context, const char *section, const char *name, const char *value)
{
    struct parser *parser = context;

    (void)section;
    return parser->reader->key(parser->reader, name, value, parser->error);
}

bool ini_read(struct ini_reader *reader, struct error *error)
{
    struct parser parser = {fopen(reader->path, "re"), reader, error};
    if (!parser.file)
        return error_set(error, GPUTASK_INVALID, "%s: %s", reader->path, strerror(errno));

    ini_max_line = INI_LINE_LIMIT;
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = ";#";
    ini_stop_on_first_error = true;
    error->status = GPUTASK_OK;
    if (ini_parse_stream(next_line, &parser, on_key, &parser) != 0 && error->status == GPUTASK_OK)
        error_set(error, GPUTASK_INVALID, "expected 'key = value', a [section] or a comment");
    fclose(parser.file);
    return error->status == GPUTASK_OK ||
           error_set(error, error->status, "%s:%d: %s", reader->path, reader->line, error->text);
}
