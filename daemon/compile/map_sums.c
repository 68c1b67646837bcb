/* Rewrites `*(x + i)` as `(x[i])`, and `atomicAdd(x + i, v)` likewise, so that they are checked. */
#include <ctype.h>
#include <stdio.h>

#include "daemon/compile/map_tokens.h"

enum { LONGEST_SUM = 256 };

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
    scanner_read(&scanner, rest);

    struct token *first = scanner.tokens.items + MARGIN;
    struct token *end = scanner.tokens.items + scanner.tokens.count - MARGIN;
    bool may_be_hidden[MAP_MAX_OPERANDS] = {false};
    for (struct token *token = first; !scanner.opaque && !scan.unchecked && token < end; token++) {
        int operand = scanner_array(&scanner, token);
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
