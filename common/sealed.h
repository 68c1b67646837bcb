/* Memory that processes share by passing a file descriptor.
 *
 * Touching a mapping past the end of its file raises SIGBUS, so a process that could shrink the
 * file could crash the others. The file is therefore sealed: nobody can change its size. Anyone who
 * has it can still change its contents at any moment. All of these set errno when they fail. */
#ifndef COMMON_SEALED_H
#define COMMON_SEALED_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the descriptor of new, zeroed memory, or -1. `name` is only shown in /proc. */
int sealed_create(const char *name, uint64_t size);
/* Maps it for reading and writing. Returns NULL on failure. */
void *sealed_map(int fd, uint64_t size);
/* Does both. On failure it returns NULL, and `*fd` is -1. */
void *sealed_create_mapped(const char *name, uint64_t size, int *fd);
/* Whether a descriptor from another process has at least `size` bytes, and cannot shrink. */
bool sealed_check(int fd, uint64_t size);

#endif
