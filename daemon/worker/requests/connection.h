/* One connected client: its socket, the objects that it has given ids to, and its unsent replies.
 * The handlers of requests only queue replies here. server.c reads and writes the socket. */
#ifndef WORKER_CONNECTION_H
#define WORKER_CONNECTION_H

#include <uv.h>

#include "daemon/compile/program.h"
#include "daemon/engine/engine.h"
#include "daemon/worker/requests/handles.h"
#include "proto/channel.h"
#include "proto/page.h"
#include "proto/session.pb-c.h"

struct connection_list {
    struct connection *first;
    uint32_t count;
    struct connection *to_flush; /* Those that have replies to send, or are waiting for credit. */
};

struct connection {
    struct connection_list *list;
    struct decoder *decoder;
    struct client *client;
    struct connection *prev, *next;
    struct connection *prev_to_flush, *next_to_flush; /* The first is NULL if it is not listed. */
    pid_t pid;

    struct channel channel;
    uv_poll_t poll;
    int polled_events;
    uv_timer_t time_limit;
    uint64_t time_limit_ms;
    unsigned open_handles;
    struct shared_page *page;
    bool spins;                /* It polls the page, instead of sleeping. */
    uint64_t received, credit; /* In bytes of requests that need credit. */
    bool broken;               /* A reply could not be queued. */
    VECTOR(uint64_t) areas;    /* The shared memory that it has been sent. */
    uint64_t staging_size;

    handles buffers, modules, kernels, maps, plans;
    struct requester requester;
    uint64_t submits;
    struct map_code *loaded_maps; /* Least recently used first. */
    size_t loaded_map_count, reloaded_maps;
    struct known_group *known_groups; /* Its fused maps. */
    uint64_t freed_maps;
    struct announced_wait {
        enum wait_kind kind;
        uint64_t id, serial;
    } wait;         /* From its last WAITING. */
    unsigned loops; /* How many are open. */
    bool planning;
    struct loop_notes *loop_notes;  /* Of the innermost open loop. */
    struct known_loop *known_loops; /* Least recently used first. */
    /* A transfer that has promised another part. The buffer is NULL if there is none. */
    struct buffer *transfer_buffer;
    uint64_t transfer_end;
    bool transfer_is_upload;
    struct named_request *named_request; /* Its unanswered request on named buffers. */
    struct named *unpublished;           /* The named buffer that it is filling. */
};

/* Queues a reply. `fd` is a descriptor to send with it, or -1. */
void connection_put(struct connection *connection, Wire__Reply type, const void *message, int fd);
/* Queues a wire.Answer. `error` is NULL for success. */
void connection_answer(struct connection *connection, Wire__Reply type, const struct error *error);
/* Queues what its kernels have printed: see output_read(). Returns whether they can print. */
bool connection_put_output(struct connection *connection, bool all);
void connection_schedule_flush(struct connection *connection);
void connection_cancel_flush(struct connection *connection);

#endif
