/* Keeps the process that has listed a private daemon's devices, to be its first worker. That one
 * has started the driver already, which takes 0.1 s if no other process is using the GPU. */
#include <signal.h>
#include <unistd.h>

#include "daemon/supervisor/workers/internal.h"

/* The client that has started the daemon comes at once, and may want no worker. */
enum { SPARE_MS = 2000 };

static void forget(struct worker_pool *pool)
{
    pool->spare = NULL;
    uv_timer_stop(&pool->spare_timer);
}

static void on_exit_of(void *context, int status)
{
    struct worker_pool *pool = context;

    (void)status;
    close(pool->server->devices.lister.socket);
    forget(pool);
}

static void on_unwanted(uv_timer_t *timer)
{
    struct worker_pool *pool = timer->data;

    child_kill(pool->spare, SIGKILL);
}

void spare_init(struct worker_pool *pool)
{
    pid_t pid = pool->server->devices.lister.pid;

    uv_timer_init(&pool->server->loop, &pool->spare_timer);
    pool->spare_timer.data = pool;
    if (!pid)
        return;
    pool->spare = child_adopt(&pool->server->loop, pid, on_exit_of, pool);
    uv_timer_start(&pool->spare_timer, on_unwanted, SPARE_MS, 0);
}

struct child *spare_take(const struct worker_group *group, int *socket)
{
    struct worker_pool *pool = group->pool;
    const struct devices *devices = &pool->server->devices;
    struct child *child = pool->spare;

    /* A worker on the host would hold the driver for nothing. */
    if (!uv_is_active((uv_handle_t *)&pool->spare_timer) || group->user->uid != geteuid() ||
        (devices->found->n_gpus && !device_is_gpu(group->device)))
        return NULL;
    *socket = devices->lister.socket;
    forget(pool);
    return child;
}

void spare_close(struct worker_pool *pool)
{
    if (pool->spare)
        child_kill(pool->spare, SIGKILL);
    uv_close((uv_handle_t *)&pool->spare_timer, NULL);
}
