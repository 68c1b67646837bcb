/* The pieces of a map's source, for the code that writes kernels around a body. */
#ifndef COMPILE_MAP_SOURCE_H
#define COMPILE_MAP_SOURCE_H

#include <stdio.h>

#include "daemon/compile/map.h"

/* What to write for each kind of operand; NULL for nothing.
 *
 * @ stands for one part of the operand: @n its number, @N its name, @r its rank, @s where its shape
 * starts among all, @o its reduction, @T its elements' type, @Q that type with any const, @V the
 * type in which the body sees a value of it, @c the rest of its checker, and @x the `indices` of
 * one that is staged. */
struct map_formats {
    const char *scalar, *reduced, *buffer;
    const char *element;      /* For a buffer of rank 0, if not `buffer`. */
    const char *read_element; /* For one that is only read, if not `element`. */
    const char *checked;      /* For one whose subscripts are checked, if not `buffer`. */
    const char *staged;       /* For one that the walk holds or turns, if not one of those. */
    const char *view;         /* For one that has a view, if not `reduced`. */
};

void map_write_operand(FILE *out, const char *format, const struct map_definition *map,
                       size_t number);
void map_write_each(FILE *out, const struct map_definition *map, struct map_formats formats);
/* Writes one format for each operand in a set. */
void map_write_set(FILE *out, const struct map_definition *map, uint64_t set, const char *format);
void map_write_includes(FILE *out, const struct map_definition *map);
/* These two declare and define the function `gputask_body`. The first also undefines any macro that
 * has an operand's name. */
void map_write_declaration(FILE *out, const struct map_definition *map);
void map_write_body(FILE *out, const struct map_definition *map);
/* Writes a statement that runs the body for the gputask::index `point`. For operand N it takes the
 * scalar `aN`, the pointer `pN`, or the reduced variable `vN`. It also uses the gputask::shapes
 * `shapes` and, with checks, the gputask::check `check` and the escape `out`. */
void map_write_call(FILE *out, const struct map_definition *map);

#endif
