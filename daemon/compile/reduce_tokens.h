/* What the files that read the body of a map that reduces into arrays share. */
#ifndef COMPILE_REDUCE_TOKENS_H
#define COMPILE_REDUCE_TOKENS_H

#include "common/maps/tokens.h"
#include "daemon/compile/reduce.h"

static inline bool is_any(const struct token *token, const char *const *words)
{
    for (; *words; words++)
        if (is(token, *words))
            return true;
    return false;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline bool mentions(const struct scanner *scanner, const char *const *words)
{
    for (size_t i = 0; i < scanner->tokens.count; i++)
        if (is_any(&scanner->tokens.items[i], words))
            return true;
    return false;
}

/* Whether the token names the operand, for anything but its shape. */
static inline bool touches(const struct token *token, const struct map_operand *operand)
{
    return is(token, operand->name) && !is_member(token) &&
           !(is(token + 1, ".") && is(token + 2, "shape"));
}

/* reduce_atomics.c */
/* The reduction of which all uses of an `accumulate` operand are steps, or 0. */
gputask_reduction scanner_atomic_reduction(const struct scanner *scanner,
                                           const struct map_operand *operand);
/* Sets `is_done_first`, in a plan that merges some operand. */
void scanner_find_done_first(const struct scanner *scanner, struct reduce_plan *plan);

#endif
