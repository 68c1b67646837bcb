#include "daemon/device/host/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/device/host/module.h"
#include "daemon/device/host/op.h"

enum {
    /* Threads that never help with another job's kernel, so that this many jobs always advance. */
    RESERVED_THREADS = 8,
    /* A kernel that ends sooner is not worth waking a thread for. */
    SHARE_AFTER_NS = 100000,
    PRIORITIES = GPUTASK_HIGH - GPUTASK_LOW + 1,
};

/* A kernel whose remaining blocks any thread may take. */
struct shared_kernel {
    const struct device_op *op;
    uint64_t taken, blocks;
    uint32_t running; /* How many slices. */
    struct shared_kernel *prev, *next;
};

struct host_pool {
    struct host_fault *fault;
    uint32_t cores;
    pthread_mutex_t lock;
    pthread_cond_t work_added, slice_done;
    struct host_job *ready[PRIORITIES];   /* The highest first. */
    struct shared_kernel *shared_kernels; /* Those with blocks to take. */
    uint32_t helpers;
    bool closing;
    uint32_t thread_count;
    pthread_t threads[];
};

/* Called with the lock held. Slices shrink, so that the threads finish together. */
static void run_slice(struct host_pool *pool, struct shared_kernel *shared)
{
    uint64_t first = shared->taken;
    uint64_t count = MAX((shared->blocks - first) / (4 * (uint64_t)pool->cores), 1);

    shared->taken += count;
    if (shared->taken == shared->blocks)
        DL_DELETE(pool->shared_kernels, shared);
    shared->running++;
    pthread_mutex_unlock(&pool->lock);
    host_kernel_run(shared->op, first, count, pool->fault);
    pthread_mutex_lock(&pool->lock);
    if (--shared->running == 0)
        pthread_cond_broadcast(&pool->slice_done);
}

static void run_shared(struct host_pool *pool, struct shared_kernel *shared)
{
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->shared_kernels, shared);
    for (uint64_t i = 1; i < MIN(pool->cores, shared->blocks - shared->taken); i++)
        pthread_cond_signal(&pool->work_added);
    while (shared->taken < shared->blocks)
        run_slice(pool, shared);
    while (shared->running)
        pthread_cond_wait(&pool->slice_done, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void host_pool_run(struct host_pool *pool, const struct device_op *op)
{
    if (op->kind != DEVICE_KERNEL || op->kernel.geometry.flags & GPUTASK_COOPERATIVE ||
        host_grid_blocks(&op->kernel.geometry) == 1 || host_op_is_off(op)) {
        host_op_run(op, pool->fault);
        return;
    }

    /* Run a few blocks first, to learn how long they take. */
    struct shared_kernel shared = {.op = op, .blocks = host_grid_blocks(&op->kernel.geometry)};
    uint64_t deadline = now_ns() + SHARE_AFTER_NS;
    do {
        uint64_t count = MIN(shared.taken + 1, shared.blocks - shared.taken);
        host_kernel_run(op, shared.taken, count, pool->fault);
        shared.taken += count;
    } while (shared.taken < shared.blocks && now_ns() < deadline);
    if (shared.taken < shared.blocks)
        run_shared(pool, &shared);
}

static void add_ready(struct host_pool *pool, struct host_job *job)
{
    DL_APPEND(pool->ready[GPUTASK_HIGH - job->priority], job);
}

static struct host_job *take_ready(struct host_pool *pool)
{
    for (size_t i = 0; i < PRIORITIES; i++) {
        struct host_job *job = pool->ready[i];
        if (job) {
            DL_DELETE(pool->ready[i], job);
            return job;
        }
    }
    return NULL;
}

static void *serve(void *context)
{
    struct host_pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct host_job *job = take_ready(pool);
        if (job) {
            pthread_mutex_unlock(&pool->lock);
            bool again = job->turn(job);
            pthread_mutex_lock(&pool->lock);
            if (again)
                add_ready(pool, job);
        } else if (pool->shared_kernels && pool->helpers < pool->cores - 1) {
            pool->helpers++;
            run_slice(pool, pool->shared_kernels);
            pool->helpers--;
        } else {
            pthread_cond_wait(&pool->work_added, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void host_pool_submit(struct host_pool *pool, struct host_job *job)
{
    pthread_mutex_lock(&pool->lock);
    add_ready(pool, job);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->work_added);
}

struct host_pool *host_pool_create(uint32_t cores, struct host_fault *fault, struct error *error)
{
    uint32_t threads = RESERVED_THREADS + cores - 1;
    struct host_pool *pool = must(calloc(1, sizeof *pool + threads * sizeof(pthread_t)));

    pool->fault = fault;
    pool->cores = cores;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_added, NULL);
    pthread_cond_init(&pool->slice_done, NULL);
    for (; pool->thread_count < threads; pool->thread_count++) {
        int cause = pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool);
        if (cause) {
            error_set(error, GPUTASK_UNAVAILABLE, "cannot start the host device's %u threads: %s",
                      threads, strerror(cause));
            host_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void host_pool_destroy(struct host_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->work_added);
    for (uint32_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
