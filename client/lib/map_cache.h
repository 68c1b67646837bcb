/* The maps that the worker knows, so that a map that comes again is sent without its body. */
#ifndef LIB_MAP_CACHE_H
#define LIB_MAP_CACHE_H

#include "client/lib/client.h"

/* The name that the body knows an argument by, or "". */
static inline const char *map_operand_name(const gputask_arg *arg, uint32_t type)
{
    return arg->name && arg->kind != GPUTASK_ARG_ACCESS && type != GPUTASK_TOKEN ? arg->name : "";
}

/* Returns the map's id, or 0 on failure. A new map is sent to the worker first. The arguments
 * must have been checked. */
uint32_t map_cache_define(gputask_client *client, const char *body, uint32_t rank,
                          const gputask_arg *args, size_t count);
void map_cache_free(struct map_cache *cache);

#endif
