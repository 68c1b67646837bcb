#include "daemon/device/cuda/queue.h"

#include "common/must.h"
#include "common/util.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { CHUNK_WORDS = QUEUE_MAX_RECORD / sizeof(uint64_t) + 2 };

/* A record follows a word that gives the distance to the next. A distance of 0 ends the chunk. */
struct queue_chunk {
    struct queue_chunk *next;
    uint64_t words[CHUNK_WORDS];
};

static struct queue_chunk *take_chunk(struct queue *queue)
{
    struct queue_chunk *chunk = atomic_exchange(&queue->spare, NULL);
    if (!chunk)
        chunk = must(malloc(sizeof *chunk));
    chunk->next = NULL;
    return chunk;
}

void queue_init(struct queue *queue)
{
    atomic_init(&queue->spare, NULL);
    queue->reader = queue->writer = (struct queue_position){take_chunk(queue), 0};
}

void queue_clear(struct queue *queue)
{
    for (struct queue_chunk *chunk = queue->reader.chunk, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(queue->spare);
}

void *queue_append(struct queue *queue, size_t size)
{
    struct queue_position *at = &queue->writer;
    size_t distance = 1 + howmany(size, sizeof(uint64_t));
    if (at->offset + distance >= CHUNK_WORDS) {
        at->chunk->words[at->offset] = 0;
        at->chunk->next = take_chunk(queue);
        *at = (struct queue_position){at->chunk->next, 0};
    }
    uint64_t *header = &at->chunk->words[at->offset];
    *header = distance;
    at->offset += distance;
    return header + 1;
}

void *queue_front(struct queue *queue)
{
    struct queue_position *at = &queue->reader;
    if (at->chunk->words[at->offset] == 0) {
        struct queue_chunk *spent = at->chunk;
        *at = (struct queue_position){spent->next, 0};
        free(atomic_exchange(&queue->spare, spent));
    }
    return &at->chunk->words[at->offset + 1];
}

void queue_pop(struct queue *queue)
{
    queue->reader.offset += queue->reader.chunk->words[queue->reader.offset];
}
