/* Unloads modules once no work and no graph can refer to their kernels. */
#include <utlist.h>

#include "daemon/engine/exec/internal.h"

struct unload {
    struct services *services;
    struct unloading *unloading;
    uint64_t stamp; /* Earlier work may use the kernels, or the chains. */
    chain_list chains;
    uv_work_t request;
    struct unload *next;
};

/* A graph keeps the kernels that it was built with, whatever it has been refilled or patched with
 * since. So every graph goes that can have had one of them. */
void exec_unload(struct exec *exec, struct services *services, struct unloading *unloading)
{
    struct unload *unload = must(malloc(sizeof *unload));
    *unload = (struct unload){services, unloading, .stamp = next_stamp()};
    graphs_forget(exec, unloading->used_by_live_clients);
    chains_take(exec, &unload->chains);
    LL_APPEND(exec->unloads, unload);
    services->async_work++;
}

static void run_unload(uv_work_t *request)
{
    struct unloading *unloading = CONTAINER_OF(request, struct unload, request)->unloading;
    unloading->unload(unloading);
}

static void on_unloaded(uv_work_t *request, int status)
{
    (void)status;
    struct unload *unload = CONTAINER_OF(request, struct unload, request);
    unload->unloading->done(unload->unloading);
    unload->services->async_work--;
    free(unload);
}

void unloads_review(struct exec *exec, uint64_t oldest)
{
    struct unload *unload;
    while ((unload = exec->unloads) && oldest > unload->stamp) {
        exec->unloads = unload->next;
        chains_destroy(exec, &unload->chains);
        uv_queue_work(unload->services->loop, &unload->request, run_unload, on_unloaded);
    }
}
