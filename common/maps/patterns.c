/* Finds the patterns in which a map's body uses its arrays, for map_walk.c. Like the rest of the
 * scan, it does not parse C++, and calls no use `single` or `stencil` unless it is sure. */
#include "common/maps/tokens.h"

#include <ctype.h>

struct subscript {
    int index; /* NONE unless it is an index, perhaps plus or minus a small number. */
    int offset;
};

static struct subscript read_subscript(const struct scanner *scanner, const struct token *open)
{
    int index;
    const struct token *next = scanner_read_index(scanner, open + 1, &index);

    if (index == NONE || next == open->closer)
        return (struct subscript){index, 0};
    if (!is_one_of(next, "+-") || !is_one_of(next + 1, "123456789") || next + 2 != open->closer)
        return (struct subscript){NONE, 0};
    return (struct subscript){index, (*next[1].text - '0') * (is(next, "-") ? -1 : 1)};
}

/* Whether it looks like a neighbour of that index, as do `i + d` and `max(i - 1, 0)`. */
static bool seems_near(const struct scanner *scanner, const struct token *open, uint32_t axis)
{
    const struct token *token = open + 1;
    int index;

    while (token < open->closer && (is(token, "(") || is(token, "min") || is(token, "max")))
        token++;
    token = scanner_read_index(scanner, token, &index);
    return index == (int)axis && is_one_of(token, "+-]");
}

static void raise_part(uint32_t *parts, uint32_t axis, int value)
{
    if (value > (int)part_for(*parts, axis))
        *parts += ((uint32_t)value - part_for(*parts, axis)) << 4 * axis;
}

/* Adds to `near` the dimensions in which this use is near its point. */
static void read_use(const struct scanner *scanner, const struct token *name, uint32_t operand,
                     uint8_t *near)
{
    struct map_use *use = &scanner->scan->uses[operand];
    uint32_t rank = scanner->map->operands[operand].rank, indices = 0, axis = 0;

    for (const struct token *open = name + 1; axis < rank && is(open, "[") && open->closer;
         open = open->closer + 1, axis++) {
        struct subscript subscript = read_subscript(scanner, open);
        bool is_sure = subscript.index != NONE && !scanner->redeclared[subscript.index];

        use->single &= is_sure && subscript.offset == 0;
        use->stencil &= is_sure && subscript.index == (int)axis;
        indices |= is_sure ? (uint32_t)subscript.index << 4 * axis : 0;
        *near |= seems_near(scanner, open, axis) << axis;
        if (subscript.index == (int)axis) {
            raise_part(&use->before, axis, -subscript.offset);
            raise_part(&use->after, axis, subscript.offset);
        }
    }
    use->single &= axis == rank && (!use->is_named || indices == use->indices);
    use->stencil &= axis == rank;
    use->indices = indices;
    use->is_named = true;
}

/* Whether this use of an array is such as `m.shape[1]`, and in range. */
static bool gives_size(const struct token *name, uint32_t rank)
{
    return is(name + 1, ".") && is(name + 2, "shape") && is(name + 3, "[") &&
           is_one_of(name + 4, "01234567") && (uint32_t)(*name[4].text - '0') < rank &&
           is(name + 5, "]");
}

static bool is_accumulated_scalar(const struct map_definition *map, const struct token *token)
{
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_ACCUMULATE && is(token, map->operands[i].name))
            return is(token + 1, ",");
    return false;
}

/* Whether this token may take the address of something that is not plainly an operand's element.
 * That could be a reference to any element. */
static bool may_take_any_address(const struct scanner *scanner, const struct token *token)
{
    const struct token *before = token - 1, *after = token + 1;

    if (is(token, "bitand") || is(token, "__builtin_addressof") || is(token, "addressof") ||
        is(token, "asm") || is(token, "__asm") || is(token, "__asm__"))
        return true;
    if (!is(token, "&") || (scanner_array(scanner, after) != NONE && is(after + 1, "[")) ||
        is_accumulated_scalar(scanner->map, after))
        return false;
    bool is_doubled = (is(after, "&") && after->text == token->text + 1) ||
                      (is(before, "&") && before->text + 1 == token->text && !is(before - 1, "&"));
    bool follows_value = is(before, "]") || isdigit((unsigned char)*before->text) ||
                         (identifier_length(before->text) && !is(before, "return") &&
                          !is(before, "else") && !is(before, "do"));
    return !is_doubled && !follows_value &&
           (identifier_length(after->text) || is_one_of(after, "(+-*:"));
}

/* A source may have the body twice, which would double a static variable. */
static bool may_declare_state(const struct token *token)
{
    return is(token, "static") && !is(token + 1, "constexpr") &&
           !(is(token + 1, "const") && is(token + 4, "["));
}

void scanner_find_patterns(const struct scanner *scanner)
{
    const struct map_definition *map = scanner->map;
    struct map_scan *scan = scanner->scan;
    const struct token *end = scanner->tokens.items + scanner->tokens.count - MARGIN;
    uint8_t near[MAP_MAX_OPERANDS] = {0};
    bool is_clear = !scanner->opaque && !scan->may_cast;

    scan->length = (uint32_t)(scanner->tokens.count - 2 * MARGIN);
    for (size_t i = 0; i < map->operand_count; i++)
        scan->uses[i].single = scan->uses[i].stencil = true;
    for (const struct token *token = scanner->tokens.items + MARGIN; token < end; token++) {
        int operand = scanner_array(scanner, token);

        scan->has_loop |= is(token, "for") || is(token, "while") || is(token, "goto");
        is_clear &= !may_take_any_address(scanner, token) && !may_declare_state(token);
        if (operand == NONE)
            continue;
        /* In `a && x[i]`, it takes no address. */
        if (is(token - 1, "&") && !(is(token - 2, "&") && !is(token - 3, "&")) &&
            !is(token - 2, "]"))
            scan->uses[operand].single = scan->uses[operand].stencil = false;
        if (!gives_size(token, map->operands[operand].rank))
            read_use(scanner, token, (uint32_t)operand, &near[operand]);
    }
    scan->may_loop = scan->has_loop || scanner->opaque;
    for (size_t i = 0; i < map->operand_count; i++) {
        struct map_use *use = &scan->uses[i];
        use->single &= is_clear && use->is_named;
        use->near =
            map->rank > 0 && map->operands[i].rank == map->rank && near[i] == (1U << map->rank) - 1;
        use->stencil &= is_clear && use->near;
    }
}
