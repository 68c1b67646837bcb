/* The daemon's socket file, and the lock that makes one daemon its owner. */
#ifndef SUPERVISOR_BASE_ENDPOINT_H
#define SUPERVISOR_BASE_ENDPOINT_H

#include "common/error.h"
#include "proto/socket.h"

enum { ENDPOINT_RETRY_MS = 10 };

struct endpoint {
    char path[SOCKET_MAX_PATH + 1];
    char lock_path[SOCKET_MAX_PATH + sizeof ".lock"];
    int lock;    /* -1 if the service manager owns the file. */
    int socket;  /* -1 until it listens. */
    ino_t inode; /* Of the socket's file. */
    /* Only a private daemon has these, and otherwise they are 0: see private.c. */
    int folder, marker;
};

bool endpoint_check_path(const char *path, struct error *error);
bool endpoint_answers(const char *path);

/* Takes over a socket that the service manager has made, in place of claiming and listening. */
bool endpoint_adopt(struct endpoint *endpoint, int socket, struct error *error);
/* Fails with GPUTASK_EXISTS if the path is another daemon's. */
bool endpoint_try_claim(struct endpoint *endpoint, const char *path, struct error *error);
/* Keeps trying for a few seconds. The lock and the socket of a killed daemon seem alive until it
 * has exited, and until any child that it had just forked has closed its copies. */
bool endpoint_claim(struct endpoint *endpoint, const char *path, struct error *error);
/* Replaces a dead daemon's socket. The file appears only when it can be connected to. */
bool endpoint_listen(struct endpoint *endpoint, struct error *error);
/* Whether the socket's file and the lock are still there, and ours. */
bool endpoint_is_intact(const struct endpoint *endpoint);
/* Whether someone else listens on the path. */
bool endpoint_is_taken(const struct endpoint *endpoint);
/* Recreates the socket or the lock if it is gone. The caller closes a socket that is replaced. */
bool endpoint_restore(struct endpoint *endpoint, struct error *error);
void endpoint_release(struct endpoint *endpoint);

#endif
