/* Brings one buffer back from the file, without holding up the worker's other clients. The thread
 * pool reads a piece, the engine uploads it, and so on. Then the record is marked as in memory. */
#ifndef WORKER_NAMED_LOAD_H
#define WORKER_NAMED_LOAD_H

#include "daemon/engine/engine.h"
#include "daemon/worker/named/file.h"

struct load;

enum load_result {
    LOAD_UNFINISHED,
    LOAD_DONE,   /* If the contents were lost, the buffer is spoiled, and says why. */
    LOAD_FAILED, /* The file still has the buffer, and a later load may succeed. */
};

/* `buffer` is new, and nothing else may use it or close the file until the load has ended.
 * `host_limit` is the most host memory that the worker may have. */
struct load *load_start(uv_loop_t *loop, struct saved_file *file, const struct saved_record *record,
                        struct buffer *buffer, uint64_t host_limit);
/* To be called on each turn of the loop. Frees the load once it has ended. */
enum load_result load_advance(struct load *load, struct error *error);

#endif
