/* A client's socket, from when it is accepted until it is passed on or closed. */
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
    /* If NULL, the client should send nothing, and any data from it ends the connection. */
    connection_event *readable;
};

struct connection {
    struct channel channel;
    struct user *user;
    pid_t pid;
    bool is_admin;
    Wire__Hello hello; /* Owns its `device`. */
    uint64_t awaited;  /* For the wait list's owner: what it waits for. */
    void *context;     /* Likewise. */
    struct wait_list *wait_list;
    struct connection *prev, *next;
    bool is_replying;
    uv_poll_t poll;
    uv_timer_t timer;
};

/* Takes `fd`, and counts against `user` until it is closed. NULL if it cannot be watched. */
struct connection *connection_open(uv_loop_t *loop, int fd, struct user *user);
/* Moves the connection to this wait list, and starts the list's timeout. */
void connection_wait(struct connection *connection, struct wait_list *wait_list);

/* Each of these three ends the connection. After a close with no reply, the library retries. */
void connection_reply(struct connection *connection, uint32_t type,
                      const ProtobufCMessage *message);
void connection_refuse(struct connection *connection, const struct error *reason);
void connection_close(struct connection *connection);
/* Sends the reason and closes. For a socket just accepted, whose buffer is sure to have room. */
void socket_refuse(int fd, const struct error *reason);

/* Refuses all connections that wait. With NULL for `reason`, closes them without a reply. */
void wait_list_close(struct wait_list *wait_list, const struct error *reason);

#endif
