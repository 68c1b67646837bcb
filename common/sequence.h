/* A kernel's *sequence* is a copy of it that does the work of many one-block launches, one after
 * another. The compiler writes it, and the engine fills its one parameter.
 *
 * That parameter begins with a 32-bit count. From SEQUENCE_FIRST on, it holds a record of arguments
 * for each launch. */
#ifndef COMMON_SEQUENCE_H
#define COMMON_SEQUENCE_H

#include <stdint.h>

/* Goes before the kernel's symbol. */
#define SEQUENCE_PREFIX "gputask_sequence_"

enum {
    SEQUENCE_BYTES = 4096, /* The most that every GPU takes. */
    SEQUENCE_FIRST = 16,
    SEQUENCE_ALIGNMENT = 16,
    SEQUENCE_SHORTEST = 8, /* A parameter holds at least so many records. */
};

struct record_layout {
    uint32_t end;
    uint32_t alignment; /* 0 while there is no argument. */
};

/* Returns the next argument's offset. The engine knows only sizes, so an argument is aligned as
 * strictly as any type of its size could ask. */
static inline uint32_t record_add(struct record_layout *layout, uint32_t size)
{
    uint32_t bits = size | SEQUENCE_ALIGNMENT, alignment = bits & -bits;
    uint32_t offset = (layout->end + alignment - 1) & -alignment;
    layout->end = offset + size;
    if (alignment > layout->alignment)
        layout->alignment = alignment;
    return offset;
}

/* The distance between records. */
static inline uint32_t record_size(struct record_layout layout)
{
    return (layout.end + layout.alignment - 1) & -layout.alignment;
}

#endif
