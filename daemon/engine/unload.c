#include "daemon/engine/unload.h"

#include <utlist.h>

#include "daemon/engine/state.h"

struct unload {
    struct engine *engine;
    struct unloading *unloading;
    uint64_t stamp; /* Earlier flights may use the kernels, or the chains. */
    VECTOR(struct device_graph *) chains;
    uv_work_t work;
    struct unload *next;
};

/* A graph keeps the kernels that it was built with, whatever it has been refilled or patched with
 * since. So every graph goes that can have had one of them. */
static void give_up_graphs(struct engine *engine, struct unload *unload)
{
    for (struct graph *graph = engine->graphs.by_use, *next; graph; graph = next) {
        next = graph->next;
        if (unload->unloading->used_by_live_clients || !graph->client->owner)
            graph_forget(engine, graph);
    }
    for (size_t index = 0; index < MAX_STREAMS; index++) {
        struct stream *stream = &engine->streams.all[index];
        for (size_t i = 0; i < COUNT_OF(stream->chains); i++) {
            if (stream->chains[i])
                VECTOR_PUSH(&unload->chains, stream->chains[i]);
            stream->chains[i] = NULL;
        }
    }
}

void engine_unload(struct engine *engine, struct unloading *unloading)
{
    struct unload *unload = must(malloc(sizeof *unload));

    *unload = (struct unload){engine, unloading, .stamp = ++engine->stamps};
    give_up_graphs(engine, unload);
    LL_APPEND(engine->unloads, unload);
    engine->errands++;
    unloads_review(engine);
}

static void run_unload(uv_work_t *work)
{
    struct unloading *unloading = CONTAINER_OF(work, struct unload, work)->unloading;

    unloading->unload(unloading);
}

static void on_unloaded(uv_work_t *work, int status)
{
    struct unload *unload = CONTAINER_OF(work, struct unload, work);

    (void)status;
    unload->unloading->done(unload->unloading);
    unload->engine->errands--;
    free(unload->chains.items);
    free(unload);
}

void unloads_review(struct engine *engine)
{
    struct unload *unload;

    while ((unload = engine->unloads) &&
           (!engine->flights || engine->flights->serial > unload->stamp)) {
        engine->unloads = unload->next;
        for (size_t i = 0; i < unload->chains.count; i++)
            engine->device->ops->graph_destroy(engine->device, unload->chains.items[i]);
        for (size_t i = 0; i < unload->unloading->function_count; i++)
            timing_forget(&engine->timings, unload->unloading->functions[i]);
        uv_queue_work(engine->loop, &unload->work, run_unload, on_unloaded);
    }
}
