#include "daemon/engine/engine.h"

#include <utlist.h>

#include "daemon/engine/chain.h"
#include "daemon/engine/state.h"
#include "daemon/engine/trace.h"
#include "daemon/engine/unload.h"

struct engine *engine_create(uv_loop_t *loop, struct device *device, struct account *account,
                             const uint64_t limits[MEMORY_KINDS],
                             const struct engine_events *events, void *owner)
{
    struct engine *engine = must(calloc(1, sizeof *engine));
    engine->loop = loop;
    engine->device = device;
    engine->events = events;
    engine->owner = owner;
    engine->trace = trace_create();
    streams_init(engine);
    segment_init(engine);
    memory_setup(engine, limits[MEMORY_DEVICE]);
    host_setup(engine, limits[MEMORY_HOST]);
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        engine->allowances[kind].spare = &account->spare[kind];
    return engine;
}

void engine_limit(struct engine *engine, const uint64_t limits[MEMORY_KINDS])
{
    engine->memory.limit = limits[MEMORY_DEVICE];
    engine->host.limit = limits[MEMORY_HOST];
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        failure_replace(&engine->allowances[kind].refusal, NULL);
    engine->retry = true;
}

void engine_share(struct engine *engine, bool contended, bool held)
{
    engine->contended = contended;
    engine->held = held;
    if (held || !engine->wanting)
        return;
    engine->wanting = false;
    for (struct client *client = engine->clients; client; client = client->next)
        if (client->ready.count)
            client_wake(client);
}

void engine_destroy(struct engine *engine)
{
    if (engine->routines)
        kernel_release(engine->routines);
    graphs_free(engine);
    chains_free(engine);
    streams_free(engine);
    flights_free(engine);
    memory_trim(engine, 0);
    host_free(engine);
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        failure_release(engine->allowances[kind].refusal);
    segment_free(&engine->segment);
    timings_free(&engine->timings);
    task_store_free(&engine->tasks);
    trace_destroy(engine->trace);
    free(engine->memory.placing.items);
    free(engine->router.legs.items);
    free(engine->router.waits.items);
    free(engine->parked.items);
    free(engine);
}

enum progress engine_poll(struct engine *engine, struct error *error)
{
    allowances_relax(engine);
    if (!engine->flights)
        return PROGRESS_NONE;
    if (!engine->device->ops->poll(engine->device, error))
        return PROGRESS_FAILED;
    if (!streams_poll(engine))
        return PROGRESS_NONE;
    engine->retry = true;
    allowances_relax(engine);
    unloads_review(engine);
    return PROGRESS_MADE;
}

void engine_run(struct engine *engine)
{
    if (engine->retry)
        queue_unpark(engine);
    engine->retry = false;

    /* Those that wake meanwhile wait for the next call, so that sockets are read in between. */
    const struct client *last = engine->turns ? engine->turns->prev_turn : NULL;
    for (bool more = last; more;) {
        struct client *client = engine->turns;
        more = client != last;
        turn_take(client);
        DL_DELETE2(engine->turns, client, prev_turn, next_turn);
        client->prev_turn = NULL;
        engine->wanting |= engine->held && client->ready.count && !client->paused;
        if (turn_is_due(client))
            client_wake(client);
        else
            client_settle(client);
    }
    memory_review(engine);
    homes_review(engine);
}

bool engine_runnable(const struct engine *engine)
{
    /* A hunger has to be reviewed even if its task is not parked. */
    return engine->turns || (engine->retry && (engine->parked.count || engine->memory.hungry));
}

bool engine_flying(const struct engine *engine)
{
    return engine->flights;
}

bool engine_busy(const struct engine *engine)
{
    return engine->clients || engine->errands;
}

void engine_watch(struct engine *engine, bool watched)
{
    engine->watched = watched;
}

bool engine_wanting(const struct engine *engine)
{
    return engine->wanting;
}

uint64_t engine_progress(const struct engine *engine)
{
    return engine->streams.position + engine->streams.advances;
}

struct oldest engine_oldest(const struct engine *engine)
{
    const struct flight *flight = engine->flights;
    if (!flight)
        return (struct oldest){0};
    const struct client *client = flight->client;
    struct oldest oldest = {.progress = flight->serial,
                            .kernels = MAX(flight->silent, 1),
                            .abandoned = flight->abandoned || (!client->owner && !client->internal),
                            .owner = client->owner};
    FOR_EACH_STREAM (index, flight->awaited)
        oldest.progress += engine->streams.all[index].reached;
    return oldest;
}

void engine_trim(struct engine *engine)
{
    memory_trim(engine, engine->memory.pool.piece_size);
    task_store_free(&engine->tasks);
    streams_trim(engine);
    host_loosen(engine);
    /* These take long to make again, so they stay while they may be wanted. */
    if (!engine->clients) {
        host_trim(engine, engine->host.pool.piece_size);
        chains_free(engine);
    }
}

void engine_shed(struct engine *engine)
{
    const struct allowance *allowances = engine->allowances;
    memory_trim(engine,
                engine->memory.used - engine->memory.named + *allowances[MEMORY_DEVICE].spare);
    host_trim(engine, engine->host.used + *allowances[MEMORY_HOST].spare);
}

struct engine_usage engine_usage(const struct engine *engine)
{
    return (struct engine_usage){engine->streams.event_count, engine->memory.used,
                                 engine->memory.pool.reserved + engine->memory.named};
}
