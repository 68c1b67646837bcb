#include "daemon/device/cuda/watcher.h"

#include "common/must.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { PERIOD_NS = 400000 };

enum watcher_state { ROUSED, DROWSY, ASLEEP };

struct watcher {
    _Atomic enum watcher_state state;
    atomic_bool stopping;
    sem_t bell;
    pthread_t thread;
    struct gpu *gpu;
    pthread_mutex_t lock;
    struct watch *watches;
};

/* Returns whether the stream may have unfinished work. */
static bool query(struct gpu *gpu, struct watch *watch)
{
    uint64_t issued = atomic_load(&watch->issued);
    if (issued == watch->finished)
        return false;
    uint64_t reached = atomic_load(watch->reached);
    if (reached != watch->last_reached) {
        watch->last_reached = reached;
        return true;
    }
    CUresult result = driver.cuStreamQuery(watch->stream);
    if (result == CUDA_ERROR_NOT_READY)
        return true;
    gpu_check(gpu, result);
    watch->finished = issued;
    return false;
}

static bool query_all(struct watcher *watcher)
{
    bool busy = false;
    struct watch *watch;
    pthread_mutex_lock(&watcher->lock);
    DL_FOREACH (watcher->watches, watch)
        busy |= query(watcher->gpu, watch);
    pthread_mutex_unlock(&watcher->lock);
    return busy;
}

static void *watcher_main(void *argument)
{
    struct watcher *watcher = argument;
    gpu_enter(&watcher->gpu->device);
    while (!atomic_load(&watcher->stopping)) {
        atomic_store(&watcher->state, DROWSY);
        nanosleep(&(struct timespec){.tv_nsec = PERIOD_NS}, NULL);
        enum watcher_state drowsy = DROWSY;
        if (!query_all(watcher) && atomic_compare_exchange_strong(&watcher->state, &drowsy, ASLEEP))
            sem_wait(&watcher->bell);
    }
    return NULL;
}

struct watcher *watcher_start(struct gpu *gpu, struct error *error)
{
    struct watcher *watcher = must(malloc(sizeof *watcher));
    *watcher = (struct watcher){.gpu = gpu, .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&watcher->bell, 0, 0);
    int failure = pthread_create(&watcher->thread, NULL, watcher_main, watcher);
    if (failure) {
        error_set(error, GPUTASK_UNAVAILABLE, "cannot start a thread: %s", strerror(failure));
        free(watcher);
        return NULL;
    }
    pthread_setname_np(watcher->thread, "watcher");
    return watcher;
}

void watcher_stop(struct watcher *watcher)
{
    atomic_store(&watcher->stopping, true);
    sem_post(&watcher->bell);
    pthread_join(watcher->thread, NULL);
    sem_destroy(&watcher->bell);
    free(watcher);
}

void watcher_add(struct watcher *watcher, struct watch *watch)
{
    pthread_mutex_lock(&watcher->lock);
    DL_APPEND(watcher->watches, watch);
    pthread_mutex_unlock(&watcher->lock);
}

void watcher_remove(struct watcher *watcher, struct watch *watch)
{
    pthread_mutex_lock(&watcher->lock);
    DL_DELETE(watcher->watches, watch);
    pthread_mutex_unlock(&watcher->lock);
}

void watcher_wake(struct watcher *watcher)
{
    if (atomic_load_explicit(&watcher->state, memory_order_relaxed) != ROUSED &&
        atomic_exchange(&watcher->state, ROUSED) == ASLEEP)
        sem_post(&watcher->bell);
}
