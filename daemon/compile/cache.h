/* The user's compiled images, in $XDG_CACHE_HOME/gputask. Any failure is only a miss. */
#ifndef WORKER_CACHE_H
#define WORKER_CACHE_H

#include "daemon/compile/record.h"

/* Makes the directory if need be. Returns its descriptor, or -1, which the calls below accept. */
int cache_open(void);
bool cache_load(int cache, const struct digest *key, record *entry);
/* Then removes the least recently used entries, down to `limit` bytes. */
void cache_store(int cache, const struct digest *key, struct bytes entry, uint64_t limit);

#endif
