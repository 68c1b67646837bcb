#include "client/job/code.h"

#include <ctype.h>
#include <stdio.h>

#include "client/job/lines.h"
#include "client/job/text.h"

static bool is_word(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the next token of C. It distinguishes only comments, literals, words and
 * everything else. */
static size_t token_length(const char *text)
{
    const char *end = text + 1;

    if (starts(text, "//"))
        return strcspn(text, "\n");
    if (starts(text, "/*")) {
        end = strstr(text + 2, "*/");
        return end ? (size_t)(end + 2 - text) : strlen(text);
    }
    if (starts(text, "\\\n"))
        return 2;
    if (*text == '"' || *text == '\'') {
        while (*end && *end != *text && *end != '\n')
            end += *end == '\\' && end[1] ? 2 : 1;
        end += *end == *text;
    } else if (is_word(*text)) {
        bool number = isdigit((unsigned char)*text);
        while (is_word(*end) || (number && (*end == '.' || *end == '\'')))
            end++;
    }
    return (size_t)(end - text);
}

char *code_next_variable(const char **cursor)
{
    for (bool member = false; **cursor;) {
        const char *token = *cursor;
        size_t length = token_length(token);

        *cursor += length;
        if (is_word(*token) && !isdigit((unsigned char)*token) && !member && **cursor != '(')
            return must(strndup(token, length));
        member = *token == '.';
    }
    return NULL;
}

static void write_first_directive(FILE *out, const struct reader *reader, uint32_t line)
{
    fprintf(out, "#line %u ", line);
    /* Without its folder, so that the compiled code is cached wherever the job is run from. */
    text_quote(out, job_file_name(reader));
    fputc('\n', out);
}

/* Whether YAML turned the line break before `start` into a space. */
static bool is_folded(const char *text, const struct line_start *start)
{
    uint32_t offset = start->offset;

    while (offset > 0 && (text[offset - 1] == ' ' || text[offset - 1] == '\t'))
        offset--;
    return !start->continued && offset > 0 && text[offset - 1] != '\n';
}

static bool comes_before(const struct line_start *start, size_t offset)
{
    return start->line && start->offset < offset;
}

static bool write_code(FILE *out, struct reader *reader, const struct node *node)
{
    const struct line_start only[] = {{.line = node->line}, {0}};
    const struct line_start *start = node->lines && node->lines->line ? node->lines : only;
    const char *text = node->text;
    const char *rest_of_line = NULL; /* What, if anything, takes up the rest of the line. */
    uint32_t line = start->line;     /* As the compiler counts. */

    write_first_directive(out, reader, line);
    for (size_t offset = 0, length; text[offset]; offset += length) {
        const char *token = text + offset;
        bool opens_line = comes_before(start + 1, offset + 1);
        uint32_t true_line = opens_line ? start[1].line : start->line;

        length = token_length(token);
        if (true_line != line && !rest_of_line && offset > 0 && isspace((unsigned char)token[-1]) &&
            !isspace((unsigned char)*token)) {
            line = true_line;
            fprintf(out, "\n#line %u\n", line);
        }
        /* A comment that starts a line of the file swallows nothing from the line before. */
        start += !rest_of_line && opens_line;
        if (*token == '\n')
            rest_of_line = NULL;
        else if (*token == '#' || starts(token, "//"))
            rest_of_line = *token == '#' ? "# directive" : "// comment";

        for (; comes_before(start + 1, offset + length); start++)
            if (rest_of_line && is_folded(text, start + 1))
                return refuse(reader, node,
                              "YAML folds line %u into the %s before it, which would swallow that "
                              "code; start the text with | to keep its lines",
                              start[1].line, rest_of_line);
        fwrite(token, 1, length, out);
        for (size_t i = 0; i < length; i++)
            line += token[i] == '\n';
    }
    return true;
}

char *code_read(struct reader *reader, const struct node *node)
{
    char *code = NULL;
    size_t size;

    if (node->kind != NODE_SCALAR || node_is_null(node)) {
        refuse_found(reader, node, "code");
        return NULL;
    }

    FILE *out = must_memstream(&code, &size);
    bool ok = write_code(out, reader, node);
    fclose(out);
    if (ok)
        return code;
    free(code);
    return NULL;
}
