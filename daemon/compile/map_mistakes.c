/* Explains common mistakes in a map's body, which the compiler would miss or report obscurely. */
#include "common/maps/tokens.h"
#include "daemon/compile/map.h"

#include <stdio.h>

enum { LONGEST_QUOTE = 80 };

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

static bool refuse_index(const struct map_definition *map, const struct token *token,
                         struct error *error)
{
    char index[sizeof "gputask_index[0]"] = {*token->text};

    if (token->length > 1)
        snprintf(index, sizeof index, "gputask_index[%c]", *token[2].text);
    for (size_t i = 0; map->rank == 0 && i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        if (operand->rank == 0 && (operand->mode == GPUTASK_WRITE || operand->mode == GPUTASK_RW))
            return error_set(error, GPUTASK_COMPILE,
                             "it has no index '%s', because it writes the scalar '%s' and no "
                             "array, and so runs once. To test a reduction's result, as a loop "
                             "does, use a second map. Otherwise give the range with `over`",
                             index, operand->name);
    }
    return error_set(error, GPUTASK_COMPILE,
                     "it has no index '%s', because it runs over %u dimension%s. Give the range "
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
    scanner_read(&scanner, without_byte_order_mark(map->body));
    scanner_find_redeclared(&scanner);

    bool ok = check_commas(&scanner, error);
    for (size_t i = MARGIN; ok && !scanner.opaque && i < scanner.tokens.count - MARGIN; i++) {
        const struct token *token = &scanner.tokens.items[i];
        int index = scanner_index(&scanner, token);
        if (index >= (int)map->rank && !scanner.redeclared[index] && !is_operand(map, token))
            ok = refuse_index(map, token, error);
    }
    free(scanner.tokens.items);
    return ok;
}
