/* Allocation that exits, with a message, when memory runs out. It is for the command, and for
 * those of the daemon's allocations whose size a client cannot choose freely. A worker's clients
 * see such an exit as a lost worker. The library never uses this. */
#ifndef COMMON_MUST_H
#define COMMON_MUST_H

#include <stddef.h>
#include <stdio.h>

_Noreturn void out_of_memory(void);

static inline void *must(void *allocated)
{
    if (!allocated)
        out_of_memory();
    return allocated;
}

/* Allocators to give to libraries that would otherwise abort, or return a partial result. */
void *must_malloc(size_t size);
void *must_calloc(size_t count, size_t size);
void *must_realloc(void *old, size_t size);

/* Like open_memstream(), except that it never silently drops text for lack of memory. fclose()
 * sets the text and its size, and cannot fail. */
FILE *must_memstream(char **text, size_t *size);

/* A growing array. All zeros is an empty one. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define VECTOR_RESERVE(vector, needed)                                                             \
    ((needed) > (vector)->capacity                                                                 \
         ? (void)((vector)->items = vector_grow((vector)->items, &(vector)->capacity, (needed),    \
                                                sizeof(__typeof__(*(vector)->items))))             \
         : (void)0)

/* The first of `n` new items at the end, not initialized. */
#define VECTOR_EXTEND(vector, n)                                                                   \
    (VECTOR_RESERVE(vector, (vector)->count + (n) + 1), (vector)->count += (n),                    \
     &(vector)->items[(vector)->count - (n)])

#define VECTOR_PUSH(vector, ...)                                                                   \
    (VECTOR_RESERVE(vector, (vector)->count + 1),                                                  \
     (void)((vector)->items[(vector)->count++] = (__VA_ARGS__)))

#endif
