/* A swap travels as a map over the elements of two buffers, `a` and `b`. The library writes its
 * body, and the worker knows it by that. */
#ifndef COMMON_SWAP_H
#define COMMON_SWAP_H

#include <stdio.h>

#include "common/types.h"

struct swap_body {
    char text[256];
};

/* The body walks both buffers from their first element, whatever their rank. It moves integers of
 * the element's size, which keeps every bit of a NaN. Its test makes both stores wait for both
 * loads: a GPU is slow to store into memory that it is still loading. */
static inline struct swap_body swap_body(const gputask_layout *layout)
{
    static const char subscripts[] = "[0][0][0][0][0][0][0][0]";
    _Static_assert(sizeof subscripts > 3 * (size_t)GPUTASK_MAX_RANK, "one for each dimension");
    int length = 3 * (int)layout->rank;
    struct swap_body body;

    snprintf(body.text, sizeof body.text,
             "#pragma gputask unchecked\n"
             "typedef uint%zu_t word;\n"
             "word *p = (word *)&a%.*s + i, *q = (word *)&b%.*s + i;\n"
             "const word first = *p, second = *q;\n"
             "if (first != second)\n"
             "    *p = second, *q = first;",
             8 * type_size(layout->type), length, subscripts, length, subscripts);
    return body;
}

#endif
