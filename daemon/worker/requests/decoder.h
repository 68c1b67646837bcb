/* Checks clients' requests, and turns them into calls of the engine.
 *
 * Decoding only appends: a handler adds tasks to its client's batch and queues replies. It never
 * runs the scheduler or touches a socket.
 *
 * A request that the library would never send is a protocol error: its handler returns false, and
 * the connection is closed. Any other mistake fails only its batch. */
#ifndef WORKER_DECODER_H
#define WORKER_DECODER_H

#include "daemon/compile/map.h"
#include "daemon/worker/named/table.h"
#include "daemon/worker/requests/connection.h"
#include "proto/arena.h"

/* Set the pointers, and zero the rest. */
struct decoder {
    struct device *device;
    struct engine *engine;
    struct programs *programs;
    struct named_table *named;
    struct connection_list *connections;
    bool kernel_resolved; /* One has loaded or failed since the last decoder_poll(). */
    bool wants_query;     /* A request on named buffers waits for the supervisor. */
    bool is_querying, queries_to_create;

    struct sighting {
        unsigned hash, count;
    } sightings[1024]; /* Of groups of maps that could be fused. */

    /* Scratch space for the request that is being decoded. */
    struct arena arena;
    struct use uses[WIRE_MAX_ACCESSES + 1];
    VECTOR(struct variable) variables;
    VECTOR(struct binding) bindings;
    struct map_launch map_launch;
};

bool decode_request(struct connection *connection, uint32_t type, const unsigned char *payload,
                    size_t size, struct error *error);
/* Releases all that the requests of a closing connection have created. */
void decoder_release(struct connection *connection);
/* Continues the requests that are waiting, and queues kernels' output. `woken` is whether the
 * device has signalled since the last call. */
void decoder_poll(struct decoder *decoder, bool woken);
/* Takes the supervisor's answer to the named table's `query` event. */
void decoder_answer_query(struct decoder *decoder, const struct saved_info *info);
/* The engine's `fuse` event. */
size_t maps_fuse(void *owner, const struct fusion_offer *offer);
void decoder_free(struct decoder *decoder);

#endif
