/* The worker's end of its compiling children (child.h).
 *
 * Loading a compiler takes longer than compiling a map, so a child serves one request after
 * another, and waits in a pool between them. */
#ifndef COMPILE_CHILDREN_H
#define COMPILE_CHILDREN_H

#include <sys/types.h>

#include "daemon/compile/record.h"

struct compiler_child {
    const char *target;
    pid_t pid;         /* 0 while it has no process. */
    int socket;        /* Readable once the process has replied or ended. */
    int exchange_file; /* Holds the request, and then the reply. */
    size_t request_size;
    struct compiler_child *next;
};

struct compiler_pool {
    const char *target;
    struct compiler_child *idle;
};

/* These are for the loop's thread. */

/* Starts a child, so that its compiler has loaded by the first request. */
void compiler_pool_warm(struct compiler_pool *pool);
/* The child that was used last is taken first. */
struct compiler_child *compiler_pool_take(struct compiler_pool *pool);
void compiler_pool_put(struct compiler_pool *pool, struct compiler_child *child);
/* Ends the idle children, and waits until they have removed their files. */
void compiler_pool_clear(struct compiler_pool *pool);

/* The calls below block briefly, and may be made on any thread. */

/* Sends a request in two parts, first starting a process if there is none. Returns an errno. */
int compiler_child_ask(struct compiler_child *child, struct bytes head, struct bytes rest);
/* Call this once the socket is readable. Returns 0 if the exchange file has all that the child
 * wrote. Otherwise the child has ended, and this is its status from waitpid(). */
int compiler_child_await(struct compiler_child *child);
/* Ends its process, with any compile that it is doing. */
void compiler_child_end(struct compiler_child *child);

#endif
