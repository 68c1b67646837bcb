/* One compiled form of a map. Its kernels are asked for when it is run, and given up again if its
 * client has used many other maps since. */
#ifndef WORKER_MAP_CODE_H
#define WORKER_MAP_CODE_H

#include "daemon/compile/map.h"
#include "daemon/worker/requests/connection.h"

struct map_code {
    struct map_definition definition; /* Without any text. It owns the checks. */
    const char *origin;
    struct program *program;
    struct kernel *kernel, *fold; /* NULL while they are not loaded. */
    bool was_loaded;
    uint64_t tried_in;            /* The connection's `submits` when those were asked for. */
    struct map_code *prev, *next; /* Among the connection's `loaded_maps`. */
};

/* For a valid map, whose operands and origin must outlive the code. Copies its checks. */
struct map_code *map_code_create(struct connection *connection, const struct map_definition *map,
                                 const char *origin);
/* Takes NULL. */
void map_code_free(struct connection *connection, struct map_code *code);
/* Requests its kernels, unless it has them. */
void map_code_use(struct connection *connection, struct map_code *code);

#endif
