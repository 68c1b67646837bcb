/* This does not parse C++. Whatever it is not sure of is not elementwise, overwritten or fusible.
 */
#include "common/maps/flow.h"

#include "common/maps/tokens.h"

enum { MAX_NESTING = 32 };

/* `words` has a space before and after each. One that ends in `*` stands for all that begin so. */
static bool is_among(const struct token *token, const char *words)
{
    for (size_t length; *++words; words += length) {
        length = strcspn(words, " ");
        bool is_prefix = words[length - 1] == '*';
        if ((is_prefix ? token->length >= length - 1 : token->length == length) &&
            memcmp(token->text, words, length - is_prefix) == 0)
            return true;
    }
    return false;
}

/* Whether it keeps state, has an effect whose order shows, or depends on where the code stands. */
static bool ties_to_kernel(const struct token *token)
{
    static const char words[] =
        " static extern thread_local volatile new malloc asm __asm* printf assert __trap atomic*"
        " threadIdx blockIdx blockDim gridDim clock* __nanosleep __shared__ __sync* __threadfence*"
        " __shfl* __ballot* __any* __all* __activemask __match* __reduce* __builtin* addressof"
        " __LINE__ __COUNTER__ __func__ __FUNCTION__ __PRETTY_FUNCTION__ gputask* ";
    return is_among(token, words) && !is(token, "gputask_index");
}

/* A lambda that captures by value copies a view of an array. In a fused map it would copy the
 * element. */
static bool captures_by_value(const struct token *token)
{
    return is(token, "[") && is(token + 1, "=");
}

static int operand_at(const struct scanner *scanner, const struct token *token)
{
    for (size_t i = 0; scanner->map->rank == 0 && i < scanner->map->operand_count; i++)
        if (is(token, scanner->map->operands[i].name))
            return (int)i;
    return scanner_array(scanner, token);
}

static bool is_shape(const struct token *name)
{
    return is(name + 1, ".") && is(name + 2, "shape");
}

/* The token after an operand's name and its subscripts. */
static const struct token *after_element(const struct token *name, uint32_t rank)
{
    const struct token *token = name + 1;
    for (; rank > 0 && is(token, "[") && token->closer; rank--)
        token = token->closer + 1;
    return token;
}

/* What some statements do first with an operand's element, on any path through them. */
enum effect { MAY_LEAVE_ALONE, STORES, UNKNOWN };

struct walk {
    const struct scanner *scanner;
    const struct token *at, *end;
    int operand;
};

/* Moves on to `end`. */
static enum effect pass_over(struct walk *walk, const struct token *end)
{
    enum effect effect = MAY_LEAVE_ALONE;
    for (const struct token *lambda_end = walk->at; walk->at < end; walk->at++) {
        const struct token *token = walk->at;
        if (is(token, "{") && is(token - 1, "]") && is(token - 2, "&") &&
            token->closer > lambda_end)
            lambda_end = token->closer;
        if (operand_at(walk->scanner, token) == walk->operand
                ? !is_shape(token)
                : is(token, "return") && token >= lambda_end)
            effect = UNKNOWN;
    }
    return effect;
}

static enum effect walk_simple_statement(struct walk *walk)
{
    const struct token *end = walk->at, *sign = NULL;
    while (end < walk->end && !is(end, ";"))
        end = end->closer ? end->closer + 1 : end + 1;
    if (operand_at(walk->scanner, walk->at) == walk->operand)
        sign = after_element(walk->at, walk->scanner->map->rank);
    bool assigns = sign && is(sign, "=") && !is(sign + 1, "=");
    if (assigns)
        walk->at = sign;
    enum effect effect = pass_over(walk, MIN(end + 1, walk->end));
    return assigns && effect != UNKNOWN ? STORES : effect;
}

static enum effect walk_statement(struct walk *walk, unsigned depth);

static enum effect walk_statements(struct walk walk, unsigned depth)
{
    enum effect effect = MAY_LEAVE_ALONE;
    while (effect == MAY_LEAVE_ALONE && walk.at < walk.end)
        effect = walk_statement(&walk, depth);
    return effect;
}

static enum effect walk_statement(struct walk *walk, unsigned depth)
{
    const struct token *first = walk->at;
    if (depth == MAX_NESTING || first >= walk->end)
        return UNKNOWN;
    if (is(first, "{")) {
        walk->at = first->closer + 1;
        return walk_statements(
            (struct walk){walk->scanner, first + 1, first->closer, walk->operand}, depth + 1);
    }
    if (!is_among(first, " if for while switch ") || !is(first + 1, "("))
        return walk_simple_statement(walk);
    if (pass_over(walk, first[1].closer + 1) == UNKNOWN)
        return UNKNOWN;

    struct walk inner = *walk;
    enum effect taken = walk_statement(walk, depth + 1), other = MAY_LEAVE_ALONE;
    /* A loop may have no pass, and a `case` may enter after a store. */
    if (taken != UNKNOWN && !is(first, "if"))
        return pass_over(&inner, walk->at);
    if (taken != UNKNOWN && is(walk->at, "else")) {
        walk->at++;
        other = walk_statement(walk, depth + 1);
    }
    return taken == UNKNOWN || other == UNKNOWN ? UNKNOWN : MIN(taken, other);
}

/* Whether each bracket has its partner, of the same kind. */
static bool is_balanced(const struct token *first, const struct token *end)
{
    size_t open = 0;
    for (const struct token *token = first; token < end; token++) {
        const char *pair = is_one_of(token, "([{") ? strchr("()[]{}", *token->text) : NULL;
        if (pair && (!token->closer || *token->closer->text != pair[1]))
            return false;
        open += (size_t)(!!pair - is_one_of(token, ")]}"));
    }
    return open == 0;
}

static bool has_element_for_each_index(const struct map_definition *map,
                                       const struct map_scan *scan, size_t number)
{
    const struct map_operand *operand = &map->operands[number];
    const struct map_use *use = &scan->uses[number];
    return map_is_passed_buffer(operand) && operand->mode != GPUTASK_ACCUMULATE &&
           operand->rank == map->rank &&
           (map->rank == 0 || (use->single && has_every_index(use, operand->rank, map->rank)));
}

/* Transposes, atomics and reductions into arrays each have a faster kernel of their own. */
static bool has_own_kernel(const struct map_definition *map, const struct map_scan *scan,
                           size_t number)
{
    const struct map_operand *operand = &map->operands[number];
    const struct map_use *use = &scan->uses[number];
    if (operand->mode == GPUTASK_REDUCE)
        return operand->rank > 0;
    return operand->mode == GPUTASK_ACCUMULATE ||
           (operand->rank > 1 && use->single &&
            part_for(use->indices, operand->rank - 1) != map->rank - 1);
}

struct map_flow map_flow_of(const struct map_definition *map, const struct map_scan *scan)
{
    struct scanner scanner = {.map = map, .scan = &(struct map_scan){0}};
    scanner_read(&scanner, without_byte_order_mark(map->body));
    const struct token *first = scanner.tokens.items + MARGIN;
    const struct token *end = scanner.tokens.items + scanner.tokens.count - MARGIN;
    bool is_clear = !scan->may_cast && !scan->body && is_balanced(first, end), has_goto = false;
    struct map_flow flow = {.fusible = is_clear && !scan->may_loop && !scan->picks_index,
                            .unchecked = scan->unchecked};

    for (const struct token *token = first; token < end; token++) {
        flow.fusible &= !ties_to_kernel(token) && !captures_by_value(token);
        has_goto |= is(token, "goto");
    }
    for (size_t i = 0; is_clear && i < map->operand_count; i++) {
        flow.fusible &= !has_own_kernel(map, scan, i);
        if (i < OPERAND_SET_SIZE && (scan->uses[i].single || scan->uses[i].stencil))
            flow.subscripted |= (operand_set)1 << i;
        if (i >= OPERAND_SET_SIZE || !has_element_for_each_index(map, scan, i))
            continue;
        flow.elementwise |= (operand_set)is_in_order(&scan->uses[i], map->rank) << i;
        if (!has_goto && map->operands[i].mode != GPUTASK_READ &&
            walk_statements((struct walk){&scanner, first, end, (int)i}, 0) == STORES)
            flow.overwritten |= (operand_set)1 << i;
    }
    flow.fusible &= flow.elementwise != 0;
    free(scanner.tokens.items);
    return flow;
}

bool map_covers(const uint64_t *over, const gputask_layout *layout, uint32_t indices)
{
    for (uint32_t axis = 0; axis < layout->rank; axis++)
        if (layout->shape[axis] != over[part_for(indices, axis)])
            return false;
    return true;
}

char *map_body_without_subscripts(const struct map_definition *map, operand_set operands,
                                  const char *const *names)
{
    struct scanner scanner = {.map = map, .scan = &(struct map_scan){0}};
    const char *body = without_byte_order_mark(map->body);
    scanner_read(&scanner, body);
    for (size_t i = MARGIN; i < scanner.tokens.count - MARGIN; i++) {
        struct token *name = &scanner.tokens.items[i];
        int operand = scanner_array(&scanner, name);
        name->instead = operand != NONE ? names[operand] : name->instead;
        if (operand == NONE || !operand_set_has(operands, (size_t)operand))
            continue;
        const struct token *end = is_shape(name) ? name + 3 : after_element(name, map->rank);
        for (struct token *token = name + 1; token < end; token++)
            token->instead = " ";
        if (is_shape(name))
            name->instead = "gputask_shape";
    }
    char *text = scanner_write(&scanner, body);
    free(scanner.tokens.items);
    return text;
}
