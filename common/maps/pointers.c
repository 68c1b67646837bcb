/* Makes the pointers in a map's body checked ones: see headers/gputask/pointer.h.
 *
 * The type `const float *` becomes `gputask::pointer<const float>`, and `&m[i][j]` becomes
 * `gputask::address_of(m, (i), (j))`. This does not parse C++. What it is not sure of stays a plain
 * pointer, which is checked only when it is made.
 *
 * A checked pointer is larger than a plain one. So only variables, parameters and casts get the new
 * type, and nothing whose layout the body might rely on, such as an array or a struct's member. */
#include "common/hash.h"
#include "common/maps/tokens.h"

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

/* Whether it is a word of C's or CUDA's own types. */
static bool is_type_word(const struct token *token)
{
    struct token element = {.text = token->text, .length = token->length - 1};

    return is_among(token, " auto bool char const double float int long short signed struct "
                           "unsigned volatile size_t int8_t int16_t int32_t int64_t uint8_t "
                           "uint16_t uint32_t uint64_t ") ||
           (strchr("234", token->text[element.length]) &&
            is_among(&element, " char uchar short ushort int uint long ulong longlong ulonglong "
                               "float double "));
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
    bool is_partial = is(first - 1, "*") || (is(first - 1, ":") && is(first - 2, ":"));
    bool is_measured = is(first - 1, "(") && is(first - 2, "sizeof");
    bool is_renamed = is(first - 1, "typedef") || is(first - 3, "using");
    return first < star && is_type && !is_partial && !is_measured && !is_renamed ? first : NULL;
}

/* Whether what follows the star makes no array of pointers, and no pointer to one. */
static bool is_single(const struct token *star)
{
    do
        star++;
    while (is_name(star));
    return !is_one_of(star, "*[");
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

/* A variable's own qualifiers go too. They would apply to its neighbours, and would let a reference
 * bind to a converted copy of a plain pointer. */
static void drop_star(struct token *star, const char *instead)
{
    star->instead = instead;
    for (struct token *word = star + 1; is_among(word, " const __restrict __restrict__ "); word++)
        word->instead = "";
}

/* In `float *p = x, *q = y;`, the new type serves both. Returns false if it would also serve a
 * variable that is no such pointer. */
static bool drop_further_stars(struct token *star)
{
    struct token *end = declaration_end(star);

    if (is_one_of(star + 1, "),>") || (end && !is(end, ";")))
        return true;
    for (struct token *token = star; end && token < end; token = after(token))
        if (is(token, ",") && !(is(token + 1, "*") && is_single(token + 1)))
            return false;
    for (struct token *token = star; end && token < end; token = after(token))
        if (is(token, ","))
            drop_star(token + 1, " ");
    return end;
}

static void rewrite_type(struct token *star)
{
    struct token *first = pointee_of(star);

    if (!first || !is_single(star) || !drop_further_stars(star))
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

/* `end` follows its operand. */
static bool takes_address(const struct token *ampersand, const struct token *end)
{
    const struct token *before = ampersand - 1;

    /* An atomic function touches just that element, which its subscripts have checked. */
    if (is(before, "(") && strncmp(before[-1].text, "atomic", strlen("atomic")) == 0 &&
        is_one_of(end, ",)"))
        return false;
    return is_one_of(before, "=?:{([,<>") || is(before, "return") ||
           (is_one_of(before, "+-") && !is_one_of(before - 1, "+-")) ||
           (is(before, ")") && is(before - 1, "*"));
}

static void rewrite_address(struct token *ampersand)
{
    if (!is_name(ampersand + 1) && !is(ampersand + 1, "("))
        return;

    struct token *subscripts = after(ampersand + 1), *end = subscripts;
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
    bool is_choice = is_one_of(ampersand - 1, "?:") && is_name(ampersand + 1);
    if (is(end, "(") || (is(end, ":") && is(end + 1, ":")) || (subscripts == end && !is_choice) ||
        !takes_address(ampersand, end))
        return;
    ampersand->instead = " gputask::address_of(";
    end[-1].after = ")";
    for (struct token *open = subscripts; open < end; open = after(open)) {
        open->instead = ", (";
        open->closer->instead = ")";
    }
}

/* The names of the variables that may be checked pointers. */
struct declared {
    UT_hash_handle hh;
};

static void note_variable(struct declared **variables, const struct token *name)
{
    const struct token *before = name - 1;
    struct declared *variable;

    if (!is(before, "auto") && !(before->instead && (is(before, "*") || is_name(before))))
        return;
    HASH_FIND(hh, *variables, name->text, name->length, variable);
    if (!variable) {
        variable = must(malloc(sizeof *variable));
        HASH_ADD_KEYPTR(hh, *variables, name->text, name->length, variable);
    }
}

/* Makes `sizeof p` and `sizeof(p)` the size of a plain pointer. */
static void rewrite_size(struct token *word, const struct declared *variables)
{
    bool has_brackets = is(word + 1, "(");
    struct token *name = word + 1 + has_brackets;
    bool is_whole =
        has_brackets ? is(name + 1, ")") : !is_one_of(name + 1, "[.(") && !is(name + 2, ">");
    const struct declared *variable;

    HASH_FIND(hh, variables, name->text, name->length, variable);
    if (!variable || !is_whole)
        return;
    word->instead =
        has_brackets ? " gputask::plain_size<decltype" : " gputask::plain_size<decltype(";
    name[has_brackets].after = has_brackets ? "> " : ")> ";
}

/* Whether this use of an array gives a pointer or a row, and not an element or its shape. */
static bool gives_pointer(struct token *array, uint32_t rank)
{
    struct token *next = array + 1;

    for (; rank > 0 && is(next, "["); rank--)
        next = after(next);
    return (rank > 0 && !is(next, ".")) || array[-1].instead;
}

/* The closing brace of the struct whose definition begins here, or NULL. */
static struct token *struct_end(struct token *token)
{
    if (!is_among(token, " class struct union "))
        return NULL;
    while (is_name(token + 1) ? !is_among(token + 1, " class struct union ") : is(token + 1, ":"))
        token++;
    return is(token + 1, "{") ? token[1].closer : NULL;
}

bool scanner_check_pointers(struct scanner *scanner)
{
    struct token *first = scanner->tokens.items + MARGIN;
    struct token *end = scanner->tokens.items + scanner->tokens.count - MARGIN;
    struct token *in_struct_until = first;
    struct declared *variables = NULL;
    bool has_pointers = false;

    for (size_t i = 0; i < scanner->map->operand_count; i++)
        has_pointers |= scanner->opaque && scanner->map->operands[i].rank > 0;
    for (struct token *token = first; token < end; token++) {
        int operand = scanner_array(scanner, token);

        if (token >= in_struct_until && struct_end(token))
            in_struct_until = struct_end(token);
        if (operand != NONE)
            has_pointers |= gives_pointer(token, scanner->map->operands[operand].rank);
        else if (is(token, "*") && token >= in_struct_until)
            rewrite_type(token);
        else if (is(token, "&"))
            rewrite_address(token);
        else if (is(token, "sizeof"))
            rewrite_size(token, variables);
        else if (is_name(token))
            note_variable(&variables, token);
    }

    struct declared *next = variables;
    HASH_CLEAR(hh, variables);
    for (struct declared *variable; (variable = next); free(variable))
        next = variable->hh.next;
    return has_pointers;
}
