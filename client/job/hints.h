/* Guesses at what the writer of a job file meant. Each is empty or starts with "; ". */
#ifndef JOB_HINTS_H
#define JOB_HINTS_H

#include "client/job/tree.h"

#define HINT_COMMENT "a comment starts with #, in JSON too"
#define HINT_PARAMETER "$name stands for a whole value, without braces, and there is no arithmetic"

struct hint {
    char text[96];
};

/* Whether the text starts with either kind of C comment. */
bool starts_foreign_comment(const char *text);
bool starts_curly_quote(const char *text);
/* For a scalar that is none of the things that may stand in its place. */
struct hint hint_for_scalar(const struct node *scalar);

#endif
