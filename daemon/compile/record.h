/* A sequence of byte strings in one piece of memory: the form in which sources and images are
 * hashed, cached and passed to the compiling child. Each string is aligned to 8 bytes and followed
 * by a NUL. */
#ifndef WORKER_RECORD_H
#define WORKER_RECORD_H

#include <nettle/sha2.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/must.h"

struct bytes {
    const char *data;
    size_t size;
};

struct digest {
    uint8_t bytes[SHA256_DIGEST_SIZE];
};

typedef VECTOR(char) record;

void record_put(record *to, const void *data, size_t size);
void record_put_text(record *to, const char *text);
void record_put_number(record *to, uint64_t number);

static inline struct bytes record_bytes(const record *whole)
{
    return (struct bytes){whole->items, whole->count};
}

/* These take the first string off `rest`. With none left, it is an empty one, or 0. */
struct bytes record_take(struct bytes *rest);
uint64_t record_take_number(struct bytes *rest);

struct digest bytes_digest(struct bytes bytes);
bool bytes_write(int fd, struct bytes bytes);
/* All of a file, which must not shrink before bytes_unmap(). `data` is NULL on failure. */
struct bytes bytes_map(int fd);
void bytes_unmap(struct bytes mapped);

#endif
