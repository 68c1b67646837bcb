/* Makes the pointers in a map's body checked ones: see headers/gputask/pointer.h.
 *
 * The type `const float *` becomes `gputask::pointer<const float>`, and `&m[i][j]` becomes
 * `gputask::address_of(m, (i), (j))`. This does not parse C++. What it is not sure of stays a plain
 * pointer, which is checked only when it is made. */
#include "daemon/compile/map_tokens.h"

enum { LONGEST_DECLARATION = 256 }; /* In tokens outside brackets. */

static bool is_name(const struct token *token)
{
    return identifier_length(token->text) > 0;
}

/* `words` has a space before and after each. */
static bool is_among(const struct token *token, const char *words)
{
    for (const char *at = words; (at = memmem(at, strlen(at), token->text, token->length)); at++)
        if (at[-1] == ' ' && at[token->length] == ' ')
            return true;
    return false;
}

/* Whether it may be one of the words of a type. */
static bool is_in_type(const struct token *token)
{
    return is_name(token) &&
           !is_among(token, " constexpr delete do else extern inline mutable new operator register "
                            "return sizeof static typedef ");
}

/* Whether it can only be one. */
static bool is_type_word(const struct token *token)
{
    return is_among(token,
                    " auto bool char const double float int long short signed struct unsigned "
                    "volatile size_t int8_t int16_t int32_t int64_t uint8_t uint16_t "
                    "uint32_t uint64_t ");
}

static bool begins_statement(const struct token *token)
{
    return is_one_of(token - 1, ";{}") || is(token - 1, "static") ||
           (is(token - 1, "(") && is(token - 2, "for"));
}

/* The first word of the type that this star makes a pointer to, or NULL if it may multiply. */
static struct token *pointee_of(struct token *star)
{
    struct token *first = star;
    bool is_type = is_one_of(star + 1, ")>");

    for (; is_in_type(first - 1); first--) {
        if (is(first - 1, "void"))
            return NULL;
        is_type |= is_type_word(first - 1);
    }
    is_type |=
        begins_statement(first) && is_name(star + 1) && is(star + 2, "=") && !is(star + 3, "=");
    bool is_qualified = is(first - 1, ":") && is(first - 2, ":");
    bool is_measured = is(first - 1, "(") && is(first - 2, "sizeof");
    return first < star && is_type && !is_qualified && !is_measured ? first : NULL;
}

static struct token *after(struct token *token)
{
    return (token->closer ? token->closer : token) + 1;
}

/* The semicolon or bracket that ends a declaration, or NULL if it is not found. */
static struct token *declaration_end(struct token *token)
{
    for (int i = 0; i < LONGEST_DECLARATION; i++, token = after(token))
        if (is_one_of(token, ";)]}"))
            return token;
    return NULL;
}

/* A variable's own qualifiers go too, since they would apply to its neighbours. */
static void drop_star(struct token *star, const char *instead)
{
    star->instead = instead;
    for (struct token *word = star + 1; is_among(word, " const __restrict __restrict__ "); word++)
        if (!is(word, "const") || is_name(word + 1))
            word->instead = "";
}

/* In `float *p = x, *q = y;`, the new type serves both. Returns false if it would also serve a
 * variable that is no pointer. */
static bool drop_further_stars(struct token *star)
{
    struct token *end = declaration_end(star);

    if (is_one_of(star + 1, "),>") || (end && !is(end, ";")))
        return true;
    for (struct token *token = star; end && token < end; token = after(token))
        if (is(token, ",") && !is(token + 1, "*"))
            return false;
    for (struct token *token = star; end && token < end; token = after(token))
        if (is(token, ","))
            drop_star(token + 1, " ");
    return end;
}

static void rewrite_type(struct token *star)
{
    struct token *first = pointee_of(star);

    if (!first || !drop_further_stars(star))
        return;
    if (!is(first, "auto") && !is(star - 1, "auto")) {
        first->before = " gputask::pointer<";
        drop_star(star, "> ");
        return;
    }
    for (; first < star; first++)
        first->instead = is(first, "auto") ? NULL : "";
    drop_star(star, " ");
}

static bool takes_address(const struct token *ampersand)
{
    const struct token *before = ampersand - 1;

    /* An atomic function touches just that element, which its subscripts have checked. */
    if (is(before, "(") && strncmp(before[-1].text, "atomic", strlen("atomic")) == 0)
        return false;
    return is_one_of(before, "=?:{([,<>") || is(before, "return") ||
           (is_one_of(before, "+-") && !is_one_of(before - 1, "+-")) ||
           (is(before, ")") && is(before - 1, "*"));
}

static void rewrite_address(struct token *ampersand)
{
    struct token *subscripts = ampersand + 2, *end = subscripts;

    if (!is_name(ampersand + 1) || !takes_address(ampersand))
        return;
    for (;;) {
        if (is(end, "[") && end->closer)
            end = after(end);
        else if (is(end, ".") && is_name(end + 1))
            subscripts = end += 2;
        else if (is(end, "-") && is(end + 1, ">") && is_name(end + 2))
            subscripts = end += 3;
        else
            break;
    }
    /* Both sides of a `?:` must have one type, even if one is the address of a variable. */
    if (is(end, "(") || (is(end, ":") && is(end + 1, ":")) ||
        (subscripts == end && !is_one_of(ampersand - 1, "?:")))
        return;
    ampersand->instead = " gputask::address_of(";
    end[-1].after = ")";
    for (struct token *open = subscripts; open < end; open = after(open)) {
        open->instead = ", (";
        open->closer->instead = ")";
    }
}

/* Whether this use of an array gives a pointer or a row, and not an element or its shape. */
static bool gives_pointer(struct token *array, uint32_t rank)
{
    struct token *next = array + 1;

    for (; rank > 0 && is(next, "["); rank--)
        next = after(next);
    return (rank > 0 && !is(next, ".")) || array[-1].instead;
}

bool scanner_check_pointers(struct scanner *scanner)
{
    struct token *first = scanner->tokens.items + MARGIN;
    struct token *end = scanner->tokens.items + scanner->tokens.count - MARGIN;
    bool has_pointers = false;

    for (size_t i = 0; i < scanner->map->operand_count; i++)
        has_pointers |= scanner->opaque && scanner->map->operands[i].rank > 0;
    for (struct token *token = first; token < end; token++) {
        int operand = scanner_array(scanner, token);

        if (operand != NONE)
            has_pointers |= gives_pointer(token, scanner->map->operands[operand].rank);
        else if (is(token, "*"))
            rewrite_type(token);
        else if (is(token, "&"))
            rewrite_address(token);
    }
    return has_pointers;
}
