/* Splits a map's body into tokens, and tells which of them are its arrays and indices. */
#ifndef COMMON_MAPS_TOKENS_H
#define COMMON_MAPS_TOKENS_H

#include <stdlib.h>

#include "common/maps/map.h"
#include "common/source_text.h"
#include "common/util.h"

enum { NONE = -1, MARGIN = 4 };

/* A name, a number, a quoted text, or one character of punctuation. */
struct token {
    const char *text;
    size_t length;
    struct token *closer;                 /* Of an opening bracket, if it has one. */
    const char *before, *instead, *after; /* How scanner_write() changes it, or NULL. */
};

struct scanner {
    const struct map_definition *map;
    struct map_scan *scan;
    VECTOR(struct token) tokens; /* With MARGIN semicolons at either end, to look around safely. */
    bool opaque;                 /* The tokens may not be those that the compiler sees. */
    bool has_raw_string;
    bool redeclared[MAP_MAX_RANK];
};

static inline bool is(const struct token *token, const char *text)
{
    return strlen(text) == token->length && memcmp(token->text, text, token->length) == 0;
}

static inline bool is_one_of(const struct token *token, const char *characters)
{
    return token->length == 1 && strchr(characters, *token->text);
}

/* Fills `tokens`, whose items the caller frees. */
void scanner_read(struct scanner *scanner, const char *body);
/* The body with the tokens' changes, to free(). */
char *scanner_write(const struct scanner *scanner, const char *body);
void scanner_find_redeclared(struct scanner *scanner);
/* Whether a name follows `.` or `->`. */
bool is_member(const struct token *token);
/* The number of the index or the array that the token names, or NONE. */
int scanner_index(const struct scanner *scanner, const struct token *token);
int scanner_array(const struct scanner *scanner, const struct token *token);
/* Reads `i`, `j`, `k` or `gputask_index[2]`, and returns the token after it. Sets `index` to NONE
 * for anything else, and for an index that the map lacks. */
const struct token *scanner_read_index(const struct scanner *scanner, const struct token *token,
                                       int *index);

/* patterns.c */
/* Completes a scan whose `plain` and `may_cast` are known. */
void scanner_find_patterns(const struct scanner *scanner);

/* pointers.c */
/* Changes the tokens so that pointers are checked. Returns false if none can point into an operand,
 * and so the changes are not needed. */
bool scanner_check_pointers(struct scanner *scanner);

#endif
