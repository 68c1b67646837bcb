/* A named buffer keeps a digest of the data that it was created from, which is called its
 * origin. A program that asks for the buffer again with the same data gets it, whatever tasks
 * have written since. A program that brings other data is refused, instead of silently getting
 * the old values. */
#ifndef LIB_ORIGIN_H
#define LIB_ORIGIN_H

#include "client/lib/buffer.h"

/* Tells the daemon that the buffer was made from `data`. */
bool origin_set(gputask_client *client, const struct buffer *buffer, const char *name,
                const void *data);
/* Fails with GPUTASK_EXISTS unless `data` is what the buffer was made from, or what it holds now.
 * In the second case that becomes its origin. */
bool origin_check(gputask_client *client, struct buffer *buffer, const char *name, uint64_t origin,
                  const void *data);

#endif
