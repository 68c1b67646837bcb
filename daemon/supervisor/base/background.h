/* Runs what may wait for the user database, which can be slow or hang, on a thread of its own.
 *
 * libuv's few threads will not do: calls that hang would hold up the queue's writes, and the exit.
 * A quick call is simply waited for. The owner of a slow one looks again every BACKGROUND_POLL_MS,
 * and may abandon it at the exit, along with the memory that it uses. */
#ifndef SUPERVISOR_BASE_BACKGROUND_H
#define SUPERVISOR_BASE_BACKGROUND_H

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

enum { BACKGROUND_POLL_MS = 10 };

struct background {
    pthread_t thread;
    bool is_running;
    struct timespec quick_until;
};

void background_start(struct background *call, void *(*work)(void *), void *argument);
/* Whether it has ended. Waits for that only during the first few milliseconds of the call. */
bool background_has_ended(struct background *call);

#endif
