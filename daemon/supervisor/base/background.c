/* Runs a call to the user database, which can be slow or hang, on a thread of its own.
 *
 * It does not use libuv's few threads, where hung calls would block the queue's writes and the
 * exit. The caller waits for a quick call. It polls a slow one every BACKGROUND_POLL_MS. At
 * exit it waits once more, and then abandons the call, along with the memory that it uses. */
#include <signal.h>

#include "daemon/supervisor/base/base.h"

enum { QUICK_NS = 20000000, LAST_WAIT_NS = 500000000, SECOND_NS = 1000000000 };

static void allow(struct background *call, long ns)
{
    clock_gettime(CLOCK_REALTIME, &call->wait_until);
    call->wait_until.tv_nsec += ns;
    call->wait_until.tv_sec += call->wait_until.tv_nsec / SECOND_NS;
    call->wait_until.tv_nsec %= SECOND_NS;
}

void background_start(struct background *call, void *(*work)(void *), void *argument)
{
    sigset_t all, before;

    /* Signals are for the loop's thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    call->is_running = pthread_create(&call->thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* If no thread can be made, blocking is better than serving nobody. */
    if (!call->is_running)
        work(argument);
    allow(call, QUICK_NS);
}

void background_allow_last_wait(struct background *call)
{
    allow(call, LAST_WAIT_NS);
}

bool background_has_ended(struct background *call)
{
    if (call->is_running && pthread_timedjoin_np(call->thread, NULL, &call->wait_until) == 0)
        call->is_running = false;
    /* Later calls must not wait, even if the clock is set back. */
    call->wait_until = (struct timespec){0};
    return !call->is_running;
}
