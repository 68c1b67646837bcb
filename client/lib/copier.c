/* A job is cut into chunks, which the caller and the helpers take one at a time. So the caller
 * never waits for a helper to wake up, only for the chunks that helpers have taken. */
#include "client/lib/copier.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/types.h"
#include "common/util.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Since Linux 5.14. */
#endif

enum {
    MAX_HELPERS = 7,        /* More do not make the memory any faster. */
    MIN_SHARED = 128 << 10, /* A smaller job is done before a helper could begin. */
    CHUNKS = 16,            /* Of a copy, as far as these two sizes allow. */
    MIN_CHUNK = 32 << 10,
    MAX_CHUNK = 256 << 10,
    HELPER_SPIN_NS = 300000, /* The next part of a transfer comes within this time. */
    CALLER_SPIN_NS = 20000,  /* After that, the last chunk's helper may need this core. */
    CACHE_LINE = 64,
    PAGE = 4096,
    STRIPE = 4 * PAGE,
    HUGE_PAGE = 2 << 20,
};

struct job {
    void (*run)(unsigned char *to, const unsigned char *from, size_t size);
    unsigned char *to;
    const unsigned char *from;
    size_t size;
    size_t chunk_size; /* Chunks end where the destination's address is a multiple of this. */
};

static struct team {
    pthread_mutex_t lock; /* Whoever holds it has the helpers. */
    pthread_t helpers[MAX_HELPERS];
    size_t count;
    bool has_started;
    sem_t bell;

    /* Helpers read the job only while they have a chunk of it. */
    alignas(CACHE_LINE) atomic_size_t untaken;
    struct job job;
    atomic_bool stopping;
    alignas(CACHE_LINE) atomic_size_t unfinished;
    atomic_size_t sleepers;
} team = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void copy_plainly(unsigned char *to, const unsigned char *from, size_t size)
{
    memcpy(to, from, size);
}

static void copy_bools(unsigned char *to, const unsigned char *from, size_t size)
{
    bools_copy(to, from, size);
}

#ifdef __SSE2__
/* The processor prefetches only within a page, so one core copies faster if it works on several
 * pages at once. */
static void stream_stripe(unsigned char *to, const unsigned char *from, const unsigned char *next)
{
    enum { RUN = 2 * CACHE_LINE };

    for (size_t run = 0; run < PAGE; run += RUN) {
        for (size_t at = run; at < STRIPE; at += PAGE) {
            __builtin_prefetch(next + at, 0, 2);
            __builtin_prefetch(next + at + CACHE_LINE, 0, 2);
#pragma GCC unroll 8
            for (size_t i = 0; i < RUN; i += sizeof(__m128i))
                _mm_stream_si128((void *)(to + at + i),
                                 _mm_loadu_si128((const void *)(from + at + i)));
        }
    }
}
#endif

/* memcpy() sees only one chunk of a large transfer, and so would write through the cache. */
static void copy_streaming(unsigned char *to, const unsigned char *from, size_t size)
{
    size_t done = 0;

#ifdef __SSE2__
    done = MIN(size, -(uintptr_t)to % CACHE_LINE);
    memcpy(to, from, done);
    for (; size - done >= STRIPE; done += STRIPE)
        stream_stripe(to + done, from + done, from + MIN(done + STRIPE, size - STRIPE));
    _mm_sfence();
#endif
    memcpy(to + done, from + done, size - done);
}

/* If the kernel cannot do this, the copy itself will fault the pages in. */
static void populate(unsigned char *to, const unsigned char *from, size_t size)
{
    size_t before = (uintptr_t)to % PAGE;

    (void)from;
    madvise(to - before, before + size, MADV_POPULATE_WRITE);
}

static size_t lead_of(const struct job *job)
{
    return (uintptr_t)job->to % job->chunk_size;
}

/* Returns false if no chunk is left to take. */
static bool work(void)
{
    size_t untaken = atomic_load(&team.untaken);

    do {
        if (untaken == 0)
            return false;
    } while (!atomic_compare_exchange_weak(&team.untaken, &untaken, untaken - 1));

    const struct job *job = &team.job;
    size_t lead = lead_of(job), end = untaken * job->chunk_size - lead;
    size_t start = end - MIN(end, job->chunk_size);
    job->run(job->to + start, job->from + start, MIN(end, job->size) - start);
    atomic_fetch_sub(&team.unfinished, 1);
    return true;
}

/* One that falls asleep just as a job begins misses that job, which the others then do. */
static void *help(void *unused)
{
    for (uint64_t until = now_ns() + HELPER_SPIN_NS; !atomic_load(&team.stopping);) {
        if (!work()) {
            if (now_ns() < until) {
                sched_yield();
                continue;
            }
            atomic_fetch_add(&team.sleepers, 1);
            sem_wait(&team.bell);
        }
        until = now_ns() + HELPER_SPIN_NS;
    }
    return unused;
}

static void wake(size_t wanted)
{
    size_t sleepers = atomic_load(&team.sleepers), awake = team.count - sleepers;

    for (size_t i = awake; i < MIN(wanted, team.count); i++) {
        atomic_fetch_sub(&team.sleepers, 1);
        sem_post(&team.bell);
    }
}

/* The worker and other programs get the other half of the processors. */
static size_t helpers_wanted(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return MAX_HELPERS;
    return (size_t)MIN(MAX(CPU_COUNT(&allowed) / 2 - 1, 0), MAX_HELPERS);
}

/* A lock that is taken belongs to a thread that the child will not have. */
static void forget_in_child(void)
{
    team = (struct team){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool handles_fork;

static void install_fork_handlers(void)
{
    handles_fork = pthread_atfork(copier_stop, NULL, forget_in_child) == 0;
}

/* A fault in the user's memory still reaches the program's handler. */
static void start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t blocked, before;

    team.has_started = true;
    sem_init(&team.bell, 0, 0);
    pthread_once(&once, install_fork_handlers);
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    for (size_t wanted = handles_fork ? helpers_wanted() : 0; team.count < wanted; team.count++) {
        if (pthread_create(&team.helpers[team.count], NULL, help, NULL) != 0)
            break;
        pthread_setname_np(team.helpers[team.count], "gputask-copy");
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void copier_stop(void)
{
    if (pthread_mutex_trylock(&team.lock) != 0)
        return;
    atomic_store(&team.stopping, true);
    for (size_t i = 0; i < team.count; i++)
        sem_post(&team.bell);
    for (; team.count > 0; team.count--)
        pthread_join(team.helpers[team.count - 1], NULL);
    if (team.has_started)
        sem_destroy(&team.bell);
    team.has_started = false;
    atomic_store(&team.sleepers, 0);
    atomic_store(&team.stopping, false);
    pthread_mutex_unlock(&team.lock);
}

static void run(const struct job *job)
{
    if (job->size < MIN_SHARED || pthread_mutex_trylock(&team.lock) != 0) {
        job->run(job->to, job->from, job->size);
        return;
    }
    if (!team.has_started)
        start();

    size_t chunks = howmany(lead_of(job) + job->size, job->chunk_size);
    team.job = *job;
    atomic_store(&team.unfinished, chunks);
    atomic_store(&team.untaken, chunks);
    wake(chunks - 1);
    while (work())
        continue;
    for (uint64_t until = now_ns() + CALLER_SPIN_NS; atomic_load(&team.unfinished) > 0; cpu_relax())
        if (now_ns() > until)
            sched_yield();
    pthread_mutex_unlock(&team.lock);
}

void copier_copy(void *to, const void *from, size_t size, enum copy_kind kind)
{
    static void (*const ways[])(unsigned char *, const unsigned char *, size_t) = {
        [COPY_PLAIN] = copy_plainly, [COPY_STREAMING] = copy_streaming, [COPY_BOOLS] = copy_bools};
    size_t chunk = MIN(MAX(size / CHUNKS / MIN_CHUNK, 1) * MIN_CHUNK, MAX_CHUNK);

    run(&(struct job){ways[kind], to, from, size, chunk});
}

void copier_populate(void *memory, size_t size)
{
    run(&(struct job){populate, memory, memory, size, HUGE_PAGE});
}
