#include "common/maps/tokens.h"

#include <ctype.h>
#include <stdio.h>

static const char *skip_space(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n\f\v");
        const char *end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : NULL;
        if (end)
            at = end + 2;
        else if (strncmp(at, "/*", 2) == 0)
            return strchr(at, '\0');
        else if (strncmp(at, "//", 2) == 0)
            at += strcspn(at, "\r\n");
        else
            return at;
    }
}

static struct token take_token(const char **rest)
{
    const char *start = skip_space(*rest), *end = start + identifier_length(start);
    if (isdigit((unsigned char)*start)) {
        while (isalnum((unsigned char)*end) || *end == '.' || *end == '\'')
            end++;
    } else if (*start == '"' || *start == '\'') {
        for (end++; *end && *end != *start; end++)
            end += *end == '\\' && end[1];
        end += *end != '\0';
    } else if (end == start && *end) {
        end++;
    }
    *rest = end;
    return (struct token){.text = start, .length = (size_t)(end - start)};
}

/* After a `#`. The directives that change no code are left out. */
static void read_directive(struct scanner *scanner, const char **rest)
{
    const char *end = *rest + strcspn(*rest, "\r\n");
    struct token words[3] = {{.text = ""}, {.text = ""}, {.text = ""}};
    for (size_t i = 0; skip_space(*rest) < end; i++) {
        struct token word = take_token(rest);
        if (i < COUNT_OF(words))
            words[i] = word;
    }
    if (is(&words[0], "pragma") && is(&words[1], "gputask") && is(&words[2], "unchecked"))
        scanner->scan->unchecked = true;
    scanner->opaque |= *rest > end || !(is(&words[0], "pragma") || is(&words[0], "line"));
}

static void add_margin(struct scanner *scanner)
{
    for (int i = 0; i < MARGIN; i++)
        VECTOR_PUSH(&scanner->tokens, (struct token){.text = ";", .length = 1});
}

static void match_brackets(struct scanner *scanner)
{
    VECTOR(struct token *) open = {0};
    for (size_t i = 0; i < scanner->tokens.count; i++) {
        struct token *token = &scanner->tokens.items[i];
        if (is_one_of(token, "([{"))
            VECTOR_PUSH(&open, token);
        else if (is_one_of(token, ")]}") && open.count > 0)
            open.items[--open.count]->closer = token;
    }
    free(open.items);
}

void scanner_read(struct scanner *scanner, const char *body)
{
    /* Joined lines and digraphs. */
    static const char *const unsupported[] = {"\\\n", "\\\r", "\\ ", "\\\t", "%:", "<%"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        scanner->opaque |= strstr(body, unsupported[i]) != NULL;

    add_margin(scanner);
    for (struct token token; (token = take_token(&body)).length;) {
        scanner->has_raw_string |= *body == '"' && identifier_length(token.text) && body[-1] == 'R';
        if (is(&token, "#"))
            read_directive(scanner, &body);
        else
            VECTOR_PUSH(&scanner->tokens, token);
    }
    scanner->opaque |= scanner->has_raw_string;
    add_margin(scanner);
    match_brackets(scanner);
}

char *scanner_write(const struct scanner *scanner, const char *body)
{
    char *text;
    size_t size;
    FILE *out = must_memstream(&text, &size);
    for (size_t i = MARGIN; i < scanner->tokens.count - MARGIN; i++) {
        const struct token *token = &scanner->tokens.items[i];
        fwrite(body, 1, (size_t)(token->text - body), out);
        fputs(token->before ? token->before : "", out);
        if (token->instead)
            fputs(token->instead, out);
        else
            fwrite(token->text, 1, token->length, out);
        fputs(token->after ? token->after : "", out);
        body = token->text + token->length;
    }
    fputs(body, out);
    fclose(out);
    return text;
}

bool is_member(const struct token *token)
{
    return (is(token - 1, ".") && !is(token - 2, ".")) ||
           (is(token - 1, ">") && is(token - 2, "-") && !is(token - 3, "-"));
}

int scanner_index(const struct scanner *scanner, const struct token *token)
{
    int number = is_one_of(token, "ijk") && !is_member(token) ? *token->text - 'i' : NONE;
    if (is(token, "gputask_index") && !is_member(token) && is(token + 1, "[") &&
        is_one_of(token + 2, "01234567") && is(token + 3, "]"))
        number = *token[2].text - '0';
    return number < (int)scanner->map->rank ? number : NONE;
}

const struct token *scanner_read_index(const struct scanner *scanner, const struct token *token,
                                       int *index)
{
    *index = scanner_index(scanner, token);
    return token + (*index != NONE && is(token, "gputask_index") ? 4 : 1);
}

int scanner_array(const struct scanner *scanner, const struct token *token)
{
    for (size_t i = 0; i < scanner->map->operand_count; i++)
        if (scanner->map->operands[i].rank > 0 && is(token, scanner->map->operands[i].name))
            return is_member(token) ? NONE : (int)i;
    return NONE;
}

/* The first token after an expression, or a brace within it. */
static const struct token *expression_end(const struct token *token)
{
    for (size_t depth = 0; !is_one_of(token, depth ? ";{" : ";{},)]"); token++)
        depth += (size_t)(is_one_of(token, "([") - is_one_of(token, ")]"));
    return token;
}

/* Whether the brackets after an `if` hold no declaration, which would have an initializer. */
static bool is_bare_condition(const struct token *open)
{
    for (const struct token *token = open; open->closer && !is_one_of(token, ";{"); token++) {
        if (token == open->closer)
            return true;
        if (is(token, "=") && !is(token + 1, "=") && !is_one_of(token - 1, "=!<>"))
            break;
    }
    return false;
}

static bool begins_expression(const struct scanner *scanner, const struct token *token)
{
    if (is(token - 1, "="))
        return !is(token, "=") && !is_one_of(token - 2, "=!<>");
    if (is(token - 1, "(") && is(token - 2, "if"))
        return is_bare_condition(token - 1);
    return is(token - 1, "[") && scanner_array(scanner, token - 2) != NONE;
}

/* Finds the indices of which the body may declare a variable of its own. A name is not being
 * declared beside an operator, or in an expression that has no block. */
void scanner_find_redeclared(struct scanner *scanner)
{
    const struct token *token = scanner->tokens.items + MARGIN, *searched = token;
    bool has_attribute = false; /* If not, `]]` ends two subscripts, as in `s[label[i]][j]`. */
    for (size_t i = 1; i < scanner->tokens.count; i++)
        has_attribute |=
            is(&scanner->tokens.items[i - 1], "[") && is(&scanner->tokens.items[i], "[");
    for (const struct token *end = token + scanner->tokens.count - 2 * MARGIN; token < end;
         token++) {
        if (token >= searched && begins_expression(scanner, token)) {
            searched = expression_end(token);
            token = is(searched, "{") ? token : searched;
        }
        int index = scanner_index(scanner, token);
        /* That name is reserved, and is always followed by a bracket. */
        if (is(token, "gputask_index")) {
            if (identifier_length(token[-1].text) && !is(token - 1, "return"))
                memset(scanner->redeclared, true, sizeof scanner->redeclared);
            continue;
        }
        bool compared = is(token + 1, "=") && is(token + 2, "=");
        bool subscript = is(token - 1, "[") && is(token - 2, "]") && is(token + 1, "]") &&
                         !(has_attribute && is(token - 3, "]"));
        if (index != NONE && !compared && !subscript && !is_one_of(token - 1, "+-/%<=?!|^~") &&
            !is_one_of(token + 1, "+-*/%<>?!&|^"))
            scanner->redeclared[index] = true;
    }
}
