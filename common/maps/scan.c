/* Reads a map's body to find the subscripts that need no check while it runs.
 *
 * A subscript is *plain* if it is `i`, `i + 2` or `2`, for any index and any number. If an array is
 * used only with plain subscripts, then comparing its shape with the map's range shows whether all
 * of them are inside. The scan does not parse C++, so whatever it is not sure of is not plain. */
#include "common/maps/tokens.h"

enum { MAX_DIGITS = 9 };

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
    int index;
    const struct token *next = scanner_read_index(scanner, token, &index);
    bound->index = index == NONE ? MAP_MAX_RANK : (uint32_t)index;
    if (index != NONE && scanner->redeclared[index])
        return NULL;
    if (index != NONE && is(next, "+"))
        token = next + 1;
    else if (index != NONE)
        return is(next, "]") ? next + 1 : NULL;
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
    use->plain &= !token[-1].instead; /* Its address is taken. */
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
    const char *body = without_byte_order_mark(map->body);
    *scan = (struct map_scan){0};
    scanner_read(&scanner, body);
    /* A raw string's text would be taken for code, so such a body keeps its declarations. */
    if (!scan->unchecked && scanner_check_pointers(&scanner))
        scan->body = scanner.has_raw_string ? must(strdup(body)) : scanner_write(&scanner, body);
    scan->may_cast = scanner.opaque;
    scan->picks_index = scanner.opaque && strstr(body, "gputask_index");
    scanner_find_redeclared(&scanner);
    for (size_t i = 0; i < map->operand_count; i++)
        scan->uses[i].plain = !scanner.opaque;
    for (size_t i = MARGIN; i < scanner.tokens.count - MARGIN; i++) {
        scan->picks_index |= is(&scanner.tokens.items[i], "gputask_index") &&
                             scanner_index(&scanner, &scanner.tokens.items[i]) == NONE;
        scan->may_cast |= may_end_cast_type(&scanner.tokens.items[i]);
        int operand = scanner_array(&scanner, &scanner.tokens.items[i]);
        if (operand != NONE)
            read_use(&scanner, &scanner.tokens.items[i], (uint32_t)operand);
    }
    scanner_find_patterns(&scanner);
    free(scanner.tokens.items);
}

const struct map_check *map_scan_checks(const struct map_definition *map,
                                        const struct map_scan *scan, bool with_plain,
                                        struct map_check *checks)
{
    bool any = scan->picks_index && !scan->unchecked;
    for (size_t i = 0; i < map->operand_count; i++) {
        checks[i].on =
            !scan->unchecked && map->operands[i].rank > 0 && (with_plain || !scan->uses[i].plain);
        any |= checks[i].on;
    }
    return any ? checks : NULL;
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
