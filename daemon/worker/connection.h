/* A client's socket: its frames, its credit, and the objects that it has named. */
#ifndef WORKER_CONNECTION_H
#define WORKER_CONNECTION_H

#include <uv.h>

#include "daemon/compile/program.h"
#include "daemon/engine/engine.h"
#include "daemon/worker/handles.h"
#include "proto/channel.h"
#include "proto/page.h"
#include "proto/session.pb-c.h"

struct connection {
    struct worker *worker;
    struct client *client;
    struct connection *prev, *next;
    struct connection *prev_due, *next_due; /* prev_due is NULL unless it is due. */
    pid_t pid;

    struct channel channel;
    uv_poll_t poll;
    int polled_events;
    uv_timer_t time_limit;
    uint64_t time_limit_ms;
    unsigned open_handles;
    struct completion_page *page;
    bool spins;                /* Only then does it use the page. */
    uint64_t received, credit; /* Counted bytes. */
    bool broken;               /* A reply could not be queued. */
    VECTOR(uint64_t) areas;    /* Those that it has been sent. */
    uint64_t staging_size;

    handles buffers, modules, kernels, maps, plans;
    struct asker asker;
    uint64_t submits;
    struct map_code *loaded_maps; /* Least recently used first. */
    size_t loaded_map_count, reloaded_maps;
    struct announced_wait {
        enum wait_kind kind;
        uint64_t id, serial;
    } wait;         /* From its last WAITING. */
    unsigned loops; /* Open ones. */
    bool planning;
    /* Of a transfer that has promised another part; else `parts_of` is NULL. */
    struct buffer *parts_of;
    uint64_t parts_end;
    bool parts_upload;
    struct opening *opening;   /* It waits for another's named buffer to be published. */
    struct named *unpublished; /* It is filling this one. */
};

/* Takes over the socket. */
void connection_open(struct worker *worker, int socket, const Wire__Hello *hello);
/* Drops its work. `reason` is what it is told, or NULL if it has gone. */
void connection_close(struct connection *connection, const struct error *reason);
/* Queues a reply. */
void connection_put(struct connection *connection, Wire__Reply type, const void *message, int fd);
/* Grants credit and sends replies, to those that are due. */
void connections_flush(struct worker *worker);
/* Takes the requests that wait in the mailboxes of recently active clients. */
void mailboxes_serve(struct worker *worker);
/* Tells those clients to use their sockets again. */
void mailboxes_leave(struct worker *worker);

#endif
