/* Reads a map's body to find the subscripts that need no check while it runs.
 *
 * A subscript is *plain* if it is `i`, `i + 2` or `2`, for any index and any number. If an array is
 * used only with plain subscripts, then comparing its shape with the map's range shows whether all
 * of them are inside. The scan does not parse C++, so whatever it is not sure of is not plain. */
#include "daemon/compile/map.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/compile/inspect.h"
#include "daemon/compile/source.h"

enum { NONE = -1, MAX_DIGITS = 9, MARGIN = 4, LONGEST_SUM = 256, LONGEST_QUOTE = 80 };

/* A name, a number, a quoted text, or one character of punctuation. */
struct token {
    const char *text;
    size_t length;
    const char *before; /* What to insert there, or NULL. */
    bool dropped;
};

struct scanner {
    const struct map_definition *map;
    struct map_scan *scan;
    VECTOR(struct token) tokens; /* With MARGIN semicolons at either end, to look around safely. */
    bool opaque;                 /* The tokens may not be those that the compiler sees. */
    bool redeclared[MAP_MAX_RANK];
};

static bool is(const struct token *token, const char *text)
{
    return strlen(text) == token->length && memcmp(token->text, text, token->length) == 0;
}

static bool is_one_of(const struct token *token, const char *characters)
{
    return token->length == 1 && strchr(characters, *token->text);
}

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

static void tokenize(struct scanner *scanner, const char *body)
{
    /* Joined lines, raw strings and digraphs. */
    static const char *const unsupported[] = {"\\\n", "\\\r", "\\ ", "\\\t", "R\"", "%:", "<%"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        scanner->opaque |= strstr(body, unsupported[i]) != NULL;

    add_margin(scanner);
    for (struct token token; (token = take_token(&body)).length;) {
        if (is(&token, "#"))
            read_directive(scanner, &body);
        else
            VECTOR_PUSH(&scanner->tokens, token);
    }
    add_margin(scanner);
}

static bool is_member(const struct token *token)
{
    return (is(token - 1, ".") && !is(token - 2, ".")) ||
           (is(token - 1, ">") && is(token - 2, "-") && !is(token - 3, "-"));
}

static int index_number(const struct scanner *scanner, const struct token *token)
{
    int number = is_one_of(token, "ijk") && !is_member(token) ? *token->text - 'i' : NONE;
    return number < (int)scanner->map->rank ? number : NONE;
}

static int array_number(const struct scanner *scanner, const struct token *token)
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

static bool begins_expression(const struct scanner *scanner, const struct token *token)
{
    if (is(token - 1, "="))
        return !is(token, "=") && !is_one_of(token - 2, "=!<>");
    return is(token - 1, "[") && array_number(scanner, token - 2) != NONE;
}

/* Finds the indices of which the body may declare a variable of its own. A name is not being
 * declared beside an operator, or in an expression that has no block. */
static void find_redeclared(struct scanner *scanner)
{
    const struct token *token = scanner->tokens.items + MARGIN, *searched = token;
    for (const struct token *end = token + scanner->tokens.count - 2 * MARGIN; token < end;
         token++) {
        if (token >= searched && begins_expression(scanner, token)) {
            searched = expression_end(token);
            token = is(searched, "{") ? token : searched;
        }
        int index = index_number(scanner, token);
        bool compared = is(token + 1, "=") && is(token + 2, "=");
        bool subscript =
            is(token - 1, "[") && is(token - 2, "]") && is(token + 1, "]") && !is(token - 3, "]");
        if (index != NONE && !compared && !subscript && !is_one_of(token - 1, "+-/%<=?!|^~") &&
            !is_one_of(token + 1, "+-*/%<>?!&|^"))
            scanner->redeclared[index] = true;
    }
}

static bool read_number(const struct token *token, uint32_t *number)
{
    if (strspn(token->text, "0123456789") != token->length || token->length > MAX_DIGITS)
        return false;
    *number = (uint32_t)strtoul(token->text, NULL, 0);
    return true;
}

/* Returns the token after a plain subscript, or NULL. */
static const struct token *read_subscript(const struct scanner *scanner, const struct token *token,
                                          struct map_bound *bound)
{
    if (!is(token++, "["))
        return NULL;
    int index = index_number(scanner, token);
    bound->index = index == NONE ? MAP_MAX_RANK : (uint32_t)index;
    if (index != NONE && scanner->redeclared[index])
        return NULL;
    if (index != NONE && is(token + 1, "+"))
        token += 2;
    else if (index != NONE)
        return is(token + 1, "]") ? token + 2 : NULL;
    return read_number(token, &bound->offset) && is(token + 1, "]") ? token + 2 : NULL;
}

static void add_bound(struct map_scan *scan, struct map_bound bound)
{
    for (size_t i = 0; i < scan->bounds.count; i++) {
        struct map_bound *old = &scan->bounds.items[i];
        if (old->operand == bound.operand && old->axis == bound.axis && old->index == bound.index) {
            old->offset = MAX(old->offset, bound.offset);
            return;
        }
    }
    VECTOR_PUSH(&scan->bounds, bound);
}

/* Whether a subscript starts here that is just such a number. */
static bool is_number_below(const struct token *token, uint32_t limit)
{
    uint32_t number;
    return read_number(token, &number) && number < limit && is(token + 1, "]");
}

static void read_use(struct scanner *scanner, const struct token *token, uint32_t operand)
{
    struct map_use *use = &scanner->scan->uses[operand];
    if (is(token + 1, ".") && is(token + 2, "shape")) {
        use->plain &=
            !is(token + 3, "[") || is_number_below(token + 4, scanner->map->operands[operand].rank);
        return;
    }
    token++;
    for (uint32_t axis = 0; use->plain && axis < scanner->map->operands[operand].rank; axis++) {
        struct map_bound bound = {operand, axis, 0, 0};
        token = read_subscript(scanner, token, &bound);
        use->plain = token != NULL;
        if (use->plain)
            add_bound(scanner->scan, bound);
    }
}

/* Whether a pointer or reference type may end here, as in a cast, or get a name of its own. */
static bool may_end_cast_type(const struct token *token)
{
    return is(token, "typedef") || is(token, "using") || is(token, "decltype") ||
           (is_one_of(token, "*&") && (is_one_of(token + 1, ")>") || is(token + 1, "const") ||
                                       is(token + 1, "__restrict__")));
}

void map_scan(const struct map_definition *map, struct map_scan *scan)
{
    struct scanner scanner = {.map = map, .scan = scan};
    *scan = (struct map_scan){0};
    tokenize(&scanner, without_byte_order_mark(map->body));
    scan->may_cast = scanner.opaque;
    find_redeclared(&scanner);
    for (size_t i = 0; i < map->operand_count; i++)
        scan->uses[i].plain = !scanner.opaque;
    for (size_t i = MARGIN; i < scanner.tokens.count - MARGIN; i++) {
        scan->may_cast |= may_end_cast_type(&scanner.tokens.items[i]);
        int operand = array_number(&scanner, &scanner.tokens.items[i]);
        if (operand != NONE)
            read_use(&scanner, &scanner.tokens.items[i], (uint32_t)operand);
    }
    free(scanner.tokens.items);
}

/* Whether a subscript begins at this `[`, and not a structured binding or a lambda's captures. */
static bool opens_subscript(const struct token *token)
{
    const struct token *before = token - 1;
    return is_one_of(before, "])") ||
           (identifier_length(before->text) && !is(before, "auto") && !is(before, "const"));
}

/* Finds a subscript with a comma of its own, as in `u[i, j]`, which C++ reads as `u[j]`. */
static bool check_commas(const struct scanner *scanner, struct error *error)
{
    struct bracket {
        const struct token *open;
        bool has_comma;
        bool in_angles, had_comma; /* After a `<` that may begin a template's arguments. */
    };
    VECTOR(struct bracket) brackets = {0};
    bool ok = true;

    for (size_t i = MARGIN; ok && i < scanner->tokens.count - MARGIN; i++) {
        const struct token *token = &scanner->tokens.items[i];
        if (is_one_of(token, "([{"))
            VECTOR_PUSH(&brackets, (struct bracket){.open = token});
        if (brackets.count == 0)
            continue;

        struct bracket *inner = &brackets.items[brackets.count - 1];
        if (is(token, ",")) {
            inner->has_comma = true;
        } else if (is(token, "<") && !inner->in_angles) {
            inner->in_angles = true;
            inner->had_comma = inner->has_comma;
        } else if (is(token, "?")) {
            inner->in_angles = false;
        } else if (is(token, ">") && inner->in_angles && is_one_of(token + 1, "({:")) {
            inner->in_angles = false;
            inner->has_comma = inner->had_comma;
        } else if (is_one_of(token, ")]}")) {
            brackets.count--;
            if (inner->has_comma && is(inner->open, "[") && opens_subscript(inner->open) &&
                !is_one_of(token + 1, "({")) {
                const struct token *name = inner->open - 1;
                const char *start = identifier_length(name->text) ? name->text : inner->open->text;
                ok = error_set(error, GPUTASK_COMPILE,
                               "'%.*s' has a comma in a subscript: write u[i][j], not u[i, j]",
                               (int)MIN(token->text + 1 - start, LONGEST_QUOTE), start);
            }
        }
    }
    free(brackets.items);
    return ok;
}

static bool refuse_index(const struct map_definition *map, char index, struct error *error)
{
    for (size_t i = 0; map->rank == 0 && i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        if (operand->rank == 0 && (operand->mode == GPUTASK_WRITE || operand->mode == GPUTASK_RW))
            return error_set(error, GPUTASK_COMPILE,
                             "it has no index '%c', because it writes the scalar '%s' and no "
                             "array, and so runs once. To test a reduction's result, as a loop "
                             "does, use a second map. Otherwise give the range with `over`",
                             index, operand->name);
    }
    return error_set(error, GPUTASK_COMPILE,
                     "it has no index '%c', because it runs over %u dimension%s. Give the range "
                     "with `over`",
                     index, (unsigned)map->rank, map->rank == 1 ? "" : "s");
}

static bool is_operand(const struct map_definition *map, const struct token *token)
{
    for (size_t i = 0; i < map->operand_count; i++)
        if (is(token, map->operands[i].name))
            return true;
    return false;
}

bool map_check_body(const struct map_definition *map, struct error *error)
{
    /* Scan as if the map had every index, to find the uses of those that it lacks. */
    struct map_definition widest = *map;
    struct map_scan scan = {0};
    struct scanner scanner = {.map = &widest, .scan = &scan};
    widest.rank = MAP_MAX_RANK;
    tokenize(&scanner, without_byte_order_mark(map->body));
    find_redeclared(&scanner);

    bool ok = check_commas(&scanner, error);
    for (size_t i = MARGIN; ok && !scanner.opaque && i < scanner.tokens.count - MARGIN; i++) {
        const struct token *token = &scanner.tokens.items[i];
        int index = index_number(&scanner, token);
        if (index >= (int)map->rank && !scanner.redeclared[index] && !is_operand(map, token))
            ok = refuse_index(map, *token->text, error);
    }
    free(scanner.tokens.items);
    return ok;
}

/* The comma or bracket after terms that are only added and subtracted, or NULL. If `is_address`
 * is false, a term that is subtracted may be a pointer, and so the sum a distance. */
static struct token *sum_end(struct token *token, bool is_address)
{
    const struct token *first = token;
    for (size_t depth = 0; depth || !is_one_of(token, ",)]"); token++) {
        if (token - first > LONGEST_SUM || is_one_of(token, depth ? ";" : ";{}<>=!&|^?:") ||
            (!depth && !is_address && is(token, "-") && !isdigit((unsigned char)*token[1].text)))
            return NULL;
        depth += (size_t)(is_one_of(token, "([") - is_one_of(token, ")]"));
    }
    return token;
}

/* Whether the name may be that of a new variable, which would hide the operand. */
static bool may_be_declared(const struct token *name)
{
    return (identifier_length(name[-1].text) || is_one_of(name - 1, "&>,[")) &&
           is_one_of(name + 1, "=,;:(){]");
}

/* If the array may be hidden by a number, `a * (x + 1)` may be a product. */
static void rewrite_sum(struct token *array, uint32_t rank, bool may_be_hidden)
{
    bool is_atomic = strncmp(array[-2].text, "atomic", strlen("atomic")) == 0;
    if (!is(array - 1, "(") || !(is_atomic || is(array - 2, "*")))
        return;
    struct token *plus = array + 1;
    for (; rank > 1; rank--) {
        struct token *close = is(plus, "[") ? sum_end(plus + 1, true) : NULL;
        if (!close || !is(close, "]"))
            return;
        plus = close + 1;
    }
    bool is_address = is_atomic || is_one_of(array - 3, "=(,;{}[*/?:<>") ||
                      (is_one_of(array - 3, "+-") && !is_one_of(array - 4, "+-"));
    if (!is(plus, "+") || (may_be_hidden && !is_address))
        return;
    struct token *end = sum_end(plus + 1, is_address);
    if (!end || is_one_of(plus + 1, "+") || !is_one_of(end, is_atomic ? ",)" : ")"))
        return;
    array->before = is_atomic ? "&" : NULL;
    array[-2].dropped = !is_atomic;
    plus->before = "[";
    plus->dropped = true;
    end->before = "]";
}

char *map_rewrite_sums(const struct map_definition *map)
{
    struct map_scan scan = {0};
    struct scanner scanner = {.map = map, .scan = &scan};
    const char *rest = without_byte_order_mark(map->body);
    tokenize(&scanner, rest);

    struct token *first = scanner.tokens.items + MARGIN;
    struct token *end = scanner.tokens.items + scanner.tokens.count - MARGIN;
    bool may_be_hidden[MAP_MAX_OPERANDS] = {false};
    for (struct token *token = first; !scanner.opaque && !scan.unchecked && token < end; token++) {
        int operand = array_number(&scanner, token);
        if (operand == NONE)
            continue;
        may_be_hidden[operand] |= may_be_declared(token);
        rewrite_sum(token, map->operands[operand].rank, may_be_hidden[operand]);
    }

    char *body;
    size_t size;
    FILE *out = must_memstream(&body, &size);
    for (const struct token *token = first; token < end; token++) {
        fwrite(rest, 1, (size_t)(token->text - rest), out);
        fputs(token->before ? token->before : "", out);
        fputs(token->dropped ? " " : "", out);
        rest = token->text + token->dropped;
    }
    fputs(rest, out);
    fclose(out);
    free(scanner.tokens.items);
    return body;
}

bool map_scan_proves(const struct map_scan *scan, const uint64_t *over,
                     const union map_value *values)
{
    for (size_t i = 0; i < scan->bounds.count; i++) {
        const struct map_bound *bound = &scan->bounds.items[i];
        uint64_t count = bound->index == MAP_MAX_RANK ? 1 : over[bound->index];
        if (scan->uses[bound->operand].plain && count > 0 &&
            count - 1 + bound->offset >= values[bound->operand].layout->shape[bound->axis])
            return false;
    }
    return true;
}
