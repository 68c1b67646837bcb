/* The engine's one loop: engine_run() schedules, places and launches, and engine_poll() retires. */
#include <utlist.h>

#include "daemon/engine/task/task.h"

struct engine *engine_create(uv_loop_t *loop, struct device *device, struct account *account,
                             const uint64_t limits[MEMORY_KINDS],
                             const struct engine_events *events, void *owner)
{
    struct engine *engine = must(calloc(1, sizeof *engine));
    engine->services = (struct services){.loop = loop, .events = events, .owner = owner};
    exec_init(&engine->device.exec, device);
    device_memory_init(&engine->device.memory, &engine->host, device, &engine->services, account,
                       limits);
    return engine;
}

void engine_destroy(struct engine *engine)
{
    if (engine->device.libraries)
        kernel_release(engine->device.libraries);
    exec_free(&engine->device.exec);
    submissions_free(engine);
    device_memory_free(&engine->device.memory);
    task_store_free(&engine->tasks);
    free(engine->parked.items);
    free(engine);
}

static void review_unloads(struct engine *engine)
{
    unloads_review(&engine->device.exec,
                   engine->submissions ? engine->submissions->work.serial : UINT64_MAX);
}

void engine_run(struct engine *engine)
{
    if (engine->services.retry)
        ready_unpark(engine);
    engine->services.retry = false;

    /* Those that wake meanwhile wait for the next call, so that sockets are read in between. */
    const struct client *last = engine->turns ? engine->turns->prev_turn : NULL;
    for (bool more = last; more;) {
        struct client *client = engine->turns;
        more = client != last;
        turn_take(client);
        if (client_is_due(client))
            client_wake(client);
        else if (client_is_gone(client))
            session_free(client);
    }
    placement_review(engine);
    shared_review(&engine->device.memory, &engine->device.exec);
}

enum progress engine_poll(struct engine *engine, struct error *error)
{
    struct device *device = engine->device.exec.device;
    struct work *finished = NULL;
    budgets_relax(engine);
    if (!engine->submissions)
        return PROGRESS_NONE;
    if (!device->ops->poll(device, error))
        return PROGRESS_FAILED;
    if (exec_poll(&engine->device.exec, &finished) && engine->reports.used)
        checks_review(engine);
    if (!finished)
        return PROGRESS_NONE;
    for (struct work *work = finished, *next; work; work = next) {
        next = work->next_finished;
        submission_retire(CONTAINER_OF(work, struct submission, work));
    }
    engine->services.retry = true;
    review_unloads(engine);
    budgets_relax(engine);
    return PROGRESS_MADE;
}

bool engine_runnable(const struct engine *engine)
{
    /* A task's wait for memory has to be reviewed even if the task is not parked. */
    return engine->turns ||
           (engine->services.retry && (engine->parked.count || engine->device.alloc_waiter));
}

bool engine_has_device_work(const struct engine *engine)
{
    return engine->submissions;
}

bool engine_is_quiet(const struct engine *engine)
{
    for (const struct submission *each = engine->submissions; each; each = each->next)
        if (engine->services.clients > 1 || each->work.may_be_slow)
            return false;
    return true;
}

bool engine_busy(const struct engine *engine)
{
    return engine->clients || engine->services.async_work;
}

bool engine_wanting(const struct engine *engine)
{
    return engine->wanting;
}

void engine_watch(struct engine *engine, bool watched)
{
    engine->device.exec.watched = watched;
}

void engine_share(struct engine *engine, bool contended, bool throttled)
{
    engine->contended = contended;
    engine->throttled = throttled;
    if (throttled || !engine->wanting)
        return;
    engine->wanting = false;
    for (struct client *client = engine->clients; client; client = client->next)
        if (client->ready.count)
            client_wake(client);
}

uint64_t engine_progress(const struct engine *engine)
{
    return engine->device.exec.last_fence + engine->device.exec.advances;
}

struct oldest engine_oldest(const struct engine *engine)
{
    const struct submission *oldest = engine->submissions;
    if (!oldest)
        return (struct oldest){0};
    return (struct oldest){.progress = work_progress(&oldest->work),
                           .kernels = MAX(oldest->work.silent, 1),
                           .abandoned = oldest->abandoned,
                           .owner = oldest->client->owner};
}

void engine_unload(struct engine *engine, struct unloading *unloading)
{
    exec_unload(&engine->device.exec, &engine->services, unloading);
    review_unloads(engine);
}

void engine_limit(struct engine *engine, const uint64_t limits[MEMORY_KINDS])
{
    engine->device.memory.limit = limits[MEMORY_DEVICE];
    engine->host.limit = limits[MEMORY_HOST];
    failure_replace(&engine->device.memory.budget.refusal, NULL);
    failure_replace(&engine->host.budget.refusal, NULL);
    engine->services.retry = true;
}

void engine_grant(struct engine *engine, enum memory_kind kind, uint64_t bytes, const char *refusal)
{
    budget_grant(kind == MEMORY_HOST ? &engine->host.budget : &engine->device.memory.budget, bytes,
                 refusal);
}

void engine_trim(struct engine *engine)
{
    memory_trim(&engine->device.memory, engine->device.memory.pool.slab_size);
    task_store_free(&engine->tasks);
    submissions_free(engine);
    host_drop_spare_copies(&engine->host);
    budgets_relax(engine);
    /* Chain graphs and host slabs take long to make again, so they stay while there are clients. */
    exec_trim(&engine->device.exec, engine->clients);
    if (!engine->clients)
        host_trim(&engine->host, engine->host.pool.slab_size);
}

void engine_shed(struct engine *engine)
{
    struct device_memory *memory = &engine->device.memory;
    memory_trim(memory, memory->used - memory->shared + *memory->budget.spare);
    host_trim(&engine->host, engine->host.used + *engine->host.budget.spare);
}

struct engine_usage engine_usage(const struct engine *engine)
{
    const struct device_memory *memory = &engine->device.memory;
    return (struct engine_usage){engine->device.exec.event_count, memory->used,
                                 memory->pool.reserved + memory->shared};
}
