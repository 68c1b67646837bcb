#include "daemon/device/cuda/launcher.h"

#include "common/must.h"
#include "common/util.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    MAX_LAUNCHERS = 4,      /* More gain little: the driver has locks of its own. */
    COMMANDS_PER_TURN = 16, /* Commands of one lane before the next is served. */
    SPIN_NS = 2000000,      /* Waking a thread takes as long as ten launches. */
    RETRY_NS = 100000,      /* Between retries of a command that has waited longer than that. */
};

struct launcher {
    alignas(CACHE_LINE) struct lane *_Atomic arrivals;
    atomic_uint lane_count;
    atomic_bool asleep;
    atomic_bool stopping;
    sem_t bell;
    pthread_t thread;
    CUcontext context;
    lane_issue *issue;
};

struct launchers {
    size_t count;
    struct launcher all[MAX_LAUNCHERS];
};

/* Returns whether the launcher still has the lane. If not, it may not touch it again. */
static bool serve_lane(struct launcher *launcher, struct lane *lane, bool *progress)
{
    size_t pending = atomic_load(&lane->pending);
    size_t issued = 0;
    for (; issued < MIN(pending, COMMANDS_PER_TURN); issued++) {
        enum lane_step step = launcher->issue(lane, queue_front(&lane->commands));
        if (step == LANE_FREED)
            return false;
        if (step == LANE_NOT_YET)
            break;
        queue_pop(&lane->commands);
        *progress = true;
    }
    return issued == 0 || atomic_fetch_sub(&lane->pending, issued) != issued;
}

/* Returns whether any command was issued. */
static bool serve(struct launcher *launcher, struct lane **lanes)
{
    if (atomic_load(&launcher->arrivals)) {
        struct lane *arrivals = atomic_exchange(&launcher->arrivals, NULL);
        LL_CONCAT(arrivals, *lanes);
        *lanes = arrivals;
    }
    bool progress = false;
    for (struct lane **link = lanes; *link;) {
        struct lane *lane = *link, *next = lane->next;
        if (serve_lane(launcher, lane, &progress)) {
            link = &lane->next;
        } else {
            *link = next;
            atomic_fetch_sub(&launcher->lane_count, 1);
        }
    }
    return progress;
}

/* Wakes when a lane arrives, or when it is time to retry those that it has. */
static void sleep_until_work(struct launcher *launcher, bool has_lanes)
{
    atomic_store(&launcher->asleep, true);
    if (!atomic_load(&launcher->arrivals)) {
        uint64_t retry = now_ns() + RETRY_NS;
        struct timespec until = {(time_t)(retry / 1000000000), (long)(retry % 1000000000)};
        if (has_lanes)
            sem_clockwait(&launcher->bell, CLOCK_MONOTONIC, &until);
        else
            sem_wait(&launcher->bell);
    }
    atomic_store(&launcher->asleep, false);
}

static void *launcher_main(void *argument)
{
    struct launcher *launcher = argument;
    driver.cuCtxSetCurrent(launcher->context);
    struct lane *lanes = NULL;
    uint64_t spin_until = 0;
    for (;;) {
        /* Read first, so that the round sees all that was submitted before the stop. */
        bool stopping = atomic_load(&launcher->stopping);
        if (serve(launcher, &lanes))
            spin_until = now_ns() + SPIN_NS;
        else if (stopping && !lanes)
            return NULL;
        else if (now_ns() < spin_until)
            sched_yield();
        else
            sleep_until_work(launcher, lanes != NULL);
    }
}

/* Launchers spin, so they leave half of the processors to the engine and its clients. */
static size_t launchers_wanted(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return MAX_LAUNCHERS;
    return (size_t)MAX(1, MIN(CPU_COUNT(&allowed) / 2, MAX_LAUNCHERS));
}

struct launchers *launchers_start(CUcontext context, lane_issue *issue, struct error *error)
{
    struct launchers *launchers = must(aligned_alloc(CACHE_LINE, sizeof *launchers));
    launchers->count = 0;
    for (size_t wanted = launchers_wanted(); launchers->count < wanted; launchers->count++) {
        struct launcher *launcher = &launchers->all[launchers->count];
        *launcher = (struct launcher){.context = context, .issue = issue};
        sem_init(&launcher->bell, 0, 0);
        int failure = pthread_create(&launcher->thread, NULL, launcher_main, launcher);
        if (failure) {
            error_set(error, GPUTASK_UNAVAILABLE, "cannot start a thread: %s", strerror(failure));
            launchers_stop(launchers);
            return NULL;
        }
        pthread_setname_np(launcher->thread, "launcher");
    }
    return launchers;
}

void launchers_stop(struct launchers *launchers)
{
    for (size_t i = 0; i < launchers->count; i++) {
        struct launcher *launcher = &launchers->all[i];
        atomic_store(&launcher->stopping, true);
        sem_post(&launcher->bell);
        pthread_join(launcher->thread, NULL);
        sem_destroy(&launcher->bell);
    }
    free(launchers);
}

static struct launcher *least_busy(struct launchers *launchers)
{
    struct launcher *best = &launchers->all[0];
    unsigned fewest = atomic_load(&best->lane_count);
    for (size_t i = 1; i < launchers->count && fewest > 0; i++) {
        unsigned count = atomic_load(&launchers->all[i].lane_count);
        if (count < fewest) {
            best = &launchers->all[i];
            fewest = count;
        }
    }
    return best;
}

void launchers_submit(struct launchers *launchers, struct lane *lane, size_t count)
{
    if (atomic_fetch_add(&lane->pending, count) != 0)
        return;
    struct launcher *launcher = least_busy(launchers);
    atomic_fetch_add(&launcher->lane_count, 1);
    struct lane *first = NULL;
    do
        lane->next = first;
    while (!atomic_compare_exchange_weak(&launcher->arrivals, &first, lane));
    if (atomic_load(&launcher->asleep) && atomic_exchange(&launcher->asleep, false))
        sem_post(&launcher->bell);
}
