/* Finds the `accumulate` operands whose atomics can be collected first and merged afterwards,
 * because the body cannot tell. Whatever it is not sure of stays as it was written. */
#include <ctype.h>

#include "common/types.h"
#include "daemon/compile/reduce_tokens.h"

static gputask_reduction reduction_of(const struct token *function)
{
    static const char *const names[] = {
        [GPUTASK_SUM] = "atomicAdd", [GPUTASK_MIN] = "atomicMin", [GPUTASK_MAX] = "atomicMax",
        [GPUTASK_AND] = "atomicAnd", [GPUTASK_OR] = "atomicOr",   [GPUTASK_XOR] = "atomicXor",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && is(function, names[i]))
            return (gputask_reduction)i;
    return 0;
}

/* Whether this is `&h[a][b],` or `h[a] + b,` from the operand's name on. */
static bool is_element_address(const struct token *name, uint32_t rank)
{
    const bool has_ampersand = is(name - 1, "&");
    const struct token *token = name + 1;

    for (; rank > 0 && is(token, "[") && token->closer; rank--)
        token = token->closer + 1;
    if (has_ampersand || rank != 1 || !is(token, "+"))
        return has_ampersand && rank == 0 && is(token, ",");
    while (!is_one_of(token, ",;?)"))
        token = (token->closer ? token->closer : token) + 1;
    return is(token, ",");
}

/* What a walk through the tokens knows of the brackets around it. */
struct nesting {
    VECTOR(const struct token *) open;
    const struct token *condition_end; /* The latest `)` of an `if`, `for` or `while`. */
};

static void nest(struct nesting *nesting, const struct token *token)
{
    if (is_one_of(token, "([{")) {
        VECTOR_PUSH(&nesting->open, token);
    } else if (is_one_of(token, ")]}") && nesting->open.count > 0) {
        if (is_any(nesting->open.items[--nesting->open.count] - 1, WORDS("if", "for", "while")))
            nesting->condition_end = token;
    }
}

/* Whether the call that begins here is a whole statement, so that nothing uses its result. */
static bool is_statement(const struct nesting *nesting, const struct token *call)
{
    const struct token *block =
        nesting->open.count ? nesting->open.items[nesting->open.count - 1] : NULL;

    if (block && (!is(block, "{") || is(block - 1, "(")))
        return false;
    return (is_one_of(call - 1, ";{}") || is(call - 1, "else") ||
            call - 1 == nesting->condition_end) &&
           is(call + 1, "(") && call[1].closer && is(call[1].closer + 1, ";");
}

gputask_reduction scanner_atomic_reduction(const struct scanner *scanner,
                                           const struct map_operand *operand)
{
    const struct token *end = scanner->tokens.items + scanner->tokens.count - MARGIN;
    const struct token *expected = NULL;
    struct nesting nesting = {0};
    gputask_reduction found = 0;
    bool fits = !scanner->opaque && operand->type != GPUTASK_BOOL;

    for (const struct token *token = scanner->tokens.items + MARGIN; fits && token < end; token++) {
        const gputask_reduction reduction = reduction_of(token);
        const struct token *name = token + 2 + is(token + 2, "&");

        if (reduction && touches(name, operand) && is_statement(&nesting, token)) {
            fits = (!found || found == reduction) && is_element_address(name, operand->rank);
            found = reduction;
            expected = name;
        } else if (reduction) {
            fits = is(token + 1, "("); /* Or else the body has a function of its own. */
        } else {
            fits = token == expected || !touches(token, operand);
        }
        nest(&nesting, token);
    }
    free(nesting.open.items);
    return fits && !(found >= GPUTASK_AND && type_is_float(operand->type)) ? found : 0;
}

static bool touches_merged(const struct token *token, const struct reduce_plan *plan)
{
    for (size_t i = 0; i < plan->map.operand_count; i++)
        if (plan->uses[i].merges && touches(token, &plan->operands[i]))
            return true;
    return false;
}

/* Whether this may let the body reach an operand later, by another name. */
static bool may_refer(const struct token *token)
{
    if (!is(token, "&"))
        return is(token, "auto");
    return !is(token - 1, "&") && !is(token + 1, "&") && !reduction_of(token - 2) &&
           !isdigit((unsigned char)*token[1].text);
}

/* The first token that may run after an update that is merged, or NULL if that is not known. */
static const struct token *first_after_merge(const struct scanner *scanner,
                                             const struct reduce_plan *plan)
{
    const struct token *token = scanner->tokens.items + MARGIN, *outside = token, *loop = NULL;

    if (plan->map.written_body || plan->map.may_cast || scanner->scan->unchecked ||
        mentions(scanner, WORDS("goto")))
        return NULL;
    for (; !touches_merged(token, plan); token++) {
        if (may_refer(token))
            return NULL;
        if (!loop && is_any(token, WORDS("for", "while", "do")))
            loop = token;
        if (token >= outside && token->closer)
            outside = token->closer;
        if (token >= outside && is_one_of(token, ";}") &&
            !is_any(token + 1, WORDS("else", "while")))
            loop = NULL;
    }
    return loop ? loop : token[is(token - 1, "&") ? -2 : -1].closer;
}

void scanner_find_done_first(const struct scanner *scanner, struct reduce_plan *plan)
{
    const struct token *after = first_after_merge(scanner, plan);
    const struct token *end = scanner->tokens.items + scanner->tokens.count - MARGIN;

    for (size_t i = 0; after && i < plan->map.operand_count; i++) {
        const struct token *token = after;
        while (token < end && !touches(token, &plan->operands[i]))
            token++;
        plan->uses[i].is_done_first = token == end && map_is_passed_buffer(&plan->operands[i]);
    }
}
