/* Finds the lines of the file that a YAML scalar came from. libyaml forgets them when it folds
 * lines, but a compiler's messages about code in a job file must point at the right line.
 *
 * These functions work on an outline of the file: a copy with one byte for each character, in
 * which libyaml's positions can be used as offsets. */
#ifndef JOB_LINES_H
#define JOB_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <yaml.h>

/* The first character that a line of the file gave to a scalar. */
struct line_start {
    uint32_t offset; /* In the scalar. */
    uint32_t line;   /* 0 ends a list. */
    bool continued;  /* The line before ended in a backslash, so it was joined on purpose. */
};

/* Stands in an outline for any other character. YAML itself does not allow it. */
#define LINES_NOT_ASCII "\x7f"

/* By its byte order mark, as libyaml tells. */
yaml_encoding_t lines_encoding(const unsigned char *file, size_t size);
/* Returns the file with one byte for each character, as libyaml's marks count them, to free(). Only
 * ASCII is kept as it is. */
char *lines_outline(const unsigned char *file, size_t size, yaml_encoding_t encoding);
/* Whether this character of an outline ends a line. */
bool lines_break(const char *character);
/* The place just after an outline. */
yaml_mark_t lines_end(const char *outline);
/* Returns a list to free(). */
struct line_start *lines_of_scalar(const char *outline, const yaml_event_t *scalar);

#endif
