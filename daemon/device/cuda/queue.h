/* Records of varying size, in order, from one writer to one reader. It grows by chunks, so the
 * writer never waits. It keeps no count: the writer must tell the reader, with release order, how
 * many records there are. */
#ifndef CUDA_QUEUE_H
#define CUDA_QUEUE_H

#include <stdalign.h>
#include <stddef.h>

enum { CACHE_LINE = 64, QUEUE_MAX_RECORD = 60 << 10 };

struct queue_position {
    struct queue_chunk *chunk;
    size_t offset;
};

struct queue {
    alignas(CACHE_LINE) struct queue_position writer;
    alignas(CACHE_LINE) struct queue_position reader;
    struct queue_chunk *_Atomic spare;
};

void queue_init(struct queue *queue);
void queue_clear(struct queue *queue);

/* Room for a record, aligned to 8 bytes. */
void *queue_append(struct queue *queue, size_t size);
/* The oldest record, which must exist. */
void *queue_front(struct queue *queue);
/* Drops what queue_front() returned. */
void queue_pop(struct queue *queue);

#endif
