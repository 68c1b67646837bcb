/* Copies large amounts of memory on several threads, since one core is slower than the device.
 *
 * The process has one team of helper threads. They start with the first large copy, and end when a
 * client disconnects or the process forks. They work only during these calls, and no signal that is
 * sent to the process reaches them. If they are busy or cannot start, the caller copies alone. */
#ifndef LIB_COPIER_H
#define LIB_COPIER_H

#include <stddef.h>

enum copy_kind {
    COPY_PLAIN,
    COPY_STREAMING, /* Past the cache, for data that is too large to be of any use there. */
    COPY_BOOLS,     /* Makes each byte 0 or 1. */
};

void copier_copy(void *to, const void *from, size_t size, enum copy_kind kind);
/* Has the kernel provide the pages of writable memory, whose contents stay as they are. New memory
 * takes longer to provide than to fill. */
void copier_populate(void *memory, size_t size);
void copier_stop(void);

#endif
