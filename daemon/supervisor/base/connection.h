/* A client's socket, for as long as the supervisor has it. */
#ifndef SUPERVISOR_BASE_CONNECTION_H
#define SUPERVISOR_BASE_CONNECTION_H

#include <uv.h>

#include "daemon/supervisor/base/users.h"
#include "proto/channel.h"
#include "proto/session.pb-c.h"

struct connection;

typedef void connection_event(struct connection *connection);

/* Connections that wait for the same thing, oldest first. */
struct wait_list {
    struct connection *first;
    size_t count;
    uint64_t timeout_ms;
    connection_event *timed_out;
    /* If NULL, the client has nothing to say, and a word from it ends the connection. */
    connection_event *readable;
};

struct connection {
    struct channel channel;
    struct user *user;
    pid_t pid;
    bool is_admin;
    Wire__Hello hello; /* Owns its `device`. */
    uint64_t awaited;  /* For its lobby's owner: what it waits for. */
    void *context;     /* Likewise. */
    struct wait_list *wait_list;
    struct connection *prev, *next;
    bool is_replying;
    uv_poll_t poll;
    uv_timer_t timer;
};

/* Takes `fd`, and counts against `user` until it is closed. NULL if it cannot be watched. */
struct connection *connection_open(uv_loop_t *loop, int fd, struct user *user);
/* Leaves the lobby that it was in. */
void connection_wait(struct connection *connection, struct wait_list *wait_list);

/* The last word: each of these ends the connection. Closing without a reply makes the library try
 * again. */
void connection_reply(struct connection *connection, uint32_t type,
                      const ProtobufCMessage *message);
void connection_refuse(struct connection *connection, const struct error *reason);
void connection_close(struct connection *connection);
/* Closes a socket that has just been accepted, and so has room for the reason. */
void socket_refuse(int fd, const struct error *reason);

/* Refuses all that wait, or with NULL closes them. */
void wait_list_close(struct wait_list *wait_list, const struct error *reason);

#endif
