#include "daemon/engine/memory.h"

#include <utlist.h>

#include "daemon/engine/emit.h"
#include "daemon/engine/state.h"

enum {
    PIECE_SIZE = 64 << 20,
    IDLE_SHARE = 32, /* Empty pieces are kept up to this fraction of the device. */
};

void memory_setup(struct engine *engine, uint64_t limit)
{
    uint64_t granularity = engine->device->granularity;
    engine->memory.limit = limit;
    engine->memory.pool.granularity = granularity;
    engine->memory.pool.piece_size = MAX(MIN(limit, PIECE_SIZE), granularity);
}

void memory_trim(struct engine *engine, uint64_t keep)
{
    struct piece piece;
    while (engine->memory.pool.reserved > keep && pool_remove(&engine->memory.pool, &piece))
        engine->device->ops->memory_unmap(engine->device, piece.address, piece.size);
}

static struct block *grow(struct engine *engine, uint64_t size, struct error *error)
{
    struct memory *memory = &engine->memory;
    struct device *device = engine->device;
    struct piece piece = pool_design(&memory->pool, size);
    if (memory->pool.reserved + piece.size > memory->limit)
        memory_trim(engine, 0);
    if (!device->ops->memory_map(device, piece.size, &piece.address, error)) {
        /* The device is nearly full, so ask for no more than is needed. */
        memory_trim(engine, 0);
        if (!piece.undivided)
            piece.size = roundup(size, device->granularity);
        if (!device->ops->memory_map(device, piece.size, &piece.address, error))
            return NULL;
    }
    pool_add(&memory->pool, &piece);
    return pool_take(&memory->pool, size);
}

void memory_occupy(struct buffer *buffer)
{
    struct memory *memory = &buffer->engine->memory;
    buffer->address = buffer->device_block->address;
    memory->used += buffer->footprint;
    DL_APPEND(memory->residents, buffer);
}

static void unlist(struct buffer *buffer)
{
    if (buffer->prev)
        DL_DELETE(buffer->engine->memory.residents, buffer);
    buffer->prev = NULL;
}

void memory_touch(struct buffer *buffer)
{
    if (buffer->prev) {
        unlist(buffer);
        DL_APPEND(buffer->engine->memory.residents, buffer);
    }
}

void memory_dismiss(struct buffer *buffer)
{
    unlist(buffer);
    buffer->leaving = true;
    buffer->doomed = buffer->farewell && buffer->accesses == 0;
    buffer->engine->memory.leaving += buffer->footprint;
    if (buffer->doomed)
        buffer->farewell->client->leaving += buffer->size;
}

void memory_vacate(struct buffer *buffer)
{
    struct engine *engine = buffer->engine;
    struct memory *memory = &engine->memory;
    if (buffer->doomed)
        buffer->farewell->client->leaving -= buffer->size;
    memory->leaving -= buffer->footprint;
    memory->used -= buffer->footprint;
    allowance_refund(engine, MEMORY_DEVICE, buffer->footprint);
    if (buffer->named)
        home_vacate(buffer);
    else
        pool_give(&memory->pool, buffer->device_block);
    /* What is refunded may be granted to another worker, which has to find it on the device. */
    memory_trim(engine, memory->used - memory->named + engine->device->memory_total / IDLE_SHARE);
    buffer->device_block = NULL;
    buffer->address = 0;
    buffer->on_device = buffer->leaving = false;
    engine->retry = true;
}

void memory_satisfy(struct engine *engine)
{
    struct memory *memory = &engine->memory;
    memory->hungry = NULL;
    if (!memory->deferred)
        return;
    engine->retry = true;
    memory->deferred = false;
    for (struct client *client = engine->clients; client; client = client->next) {
        queue_recall(client);
        memory->deferred |= client->deferred.count > 0;
    }
}

void memory_review(struct engine *engine)
{
    const struct task *hungry = engine->memory.hungry;
    if (!hungry || (engine->memory.evicting && engine->memory.leaving > 0) ||
        engine->host.growing || engine->allowances[MEMORY_DEVICE].asking ||
        engine->allowances[MEMORY_HOST].asking)
        return;
    if (hungry->state == TASK_READY ? !turn_is_due(hungry->client) : !engine->retry)
        memory_satisfy(engine);
}

enum outcome memory_write_back(struct turn *turn, const struct task *task, struct buffer *buffer)
{
    if (buffer->on_host)
        return OUTCOME_DONE;
    if (!buffer->host_block) {
        enum outcome outcome = host_take(turn, task, buffer->size, &buffer->host_block);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }
    /* In a segment of its own, so that its mark is the last. */
    segment_flush(turn->flight);
    emit_transfer(turn->flight, buffer, 0, buffer->size, buffer->host_block->address, false);
    segment_flush(turn->flight);
    buffer->written_back = route_mark(turn->engine, 0);
    buffer->on_host = true;
    return OUTCOME_DONE;
}

struct demand {
    uint64_t stamp; /* On each of the task's buffers. */
    uint64_t total, missing;
};

static struct demand measure(struct engine *engine, const struct task *task)
{
    struct demand demand = {.stamp = ++engine->stamps};
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct buffer *buffer = task->accesses[i].buffer->bound;
        if (buffer->in_task.stamp == demand.stamp)
            continue;
        buffer->in_task.stamp = demand.stamp;
        /* Sizes are below 2^48, so these cannot wrap before they saturate. */
        demand.total = MIN(demand.total + buffer->footprint, UINT64_C(1) << 63);
        demand.missing += buffer->device_block ? 0 : buffer->footprint;
    }
    return demand;
}

bool memory_suits_all(struct engine *engine, const struct task *loop)
{
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (loop->accesses[i].buffer->bound->spoiled)
            return false;
    return measure(engine, loop).total <= engine->memory.limit;
}

/* Sees to it that `size` bytes are leaving, if others have that much, and parks the task. */
static enum outcome evict(struct turn *turn, const struct task *task, const struct demand *demand,
                          uint64_t size, const struct error *shortage)
{
    struct memory *memory = &turn->engine->memory;
    uint64_t used = memory->used;
    memory->hungry = turn->task;
    memory->evicting = true;
    /* Write-backs reorder the list unless what is pending has been launched. */
    segment_flush(turn->flight);
    for (int take_busy = 0; take_busy < 2; take_busy++) {
        struct buffer *victim = memory->residents, *next;
        for (; victim && used - memory->used + memory->leaving < size; victim = next) {
            next = victim->next;
            if (victim->named || victim->in_task.stamp == demand->stamp ||
                (victim->pins && !take_busy))
                continue;
            enum outcome outcome =
                victim->spoiled ? OUTCOME_DONE : memory_write_back(turn, task, victim);
            if (outcome != OUTCOME_DONE)
                return outcome;
            turn->client->stats.evictions++;
            memory_dismiss(victim);
            buffer_settle(victim);
        }
    }
    if (memory->leaving > 0 || memory->used < used)
        return OUTCOME_PARKED;
    return turn_fail(turn, task, shortage);
}

static enum outcome find_block(struct turn *turn, struct buffer *buffer, struct error *error)
{
    struct engine *engine = turn->engine;
    if (buffer->named) {
        if (home_build(buffer, error))
            return OUTCOME_DONE;
        memory_trim(engine, 0);
        return home_build(buffer, error) ? OUTCOME_DONE : OUTCOME_FAILED;
    }
    if ((buffer->device_block = pool_take(&engine->memory.pool, buffer->size)))
        return OUTCOME_DONE;
    /* Temporaries that are about to come free will do, and keep the pool from growing with the
     * depth of the queue. */
    if (turn->client->leaving >= MAX(2 * buffer->size, PIECE_SIZE / 2))
        return OUTCOME_PARKED;
    buffer->device_block = grow(engine, buffer->size, error);
    return buffer->device_block ? OUTCOME_DONE : OUTCOME_FAILED;
}

/* Gives a block to each of the task's buffers that lacks one, or to none but named ones. */
static enum outcome allocate(struct turn *turn, const struct task *task, struct error *error)
{
    struct memory *memory = &turn->engine->memory;
    enum outcome outcome = OUTCOME_DONE;
    memory->placing.count = 0;
    for (uint32_t i = 0; i < task->access_count && outcome == OUTCOME_DONE; i++) {
        struct buffer *buffer = task->accesses[i].buffer->bound;
        if (!buffer->device_block && buffer->size > 0 &&
            (outcome = find_block(turn, buffer, error)) == OUTCOME_DONE)
            VECTOR_PUSH(&memory->placing, buffer);
    }
    for (size_t i = 0; i < memory->placing.count; i++) {
        struct buffer *buffer = memory->placing.items[i];
        if (outcome == OUTCOME_DONE || buffer->named) {
            allowance_spend(turn->engine, MEMORY_DEVICE, buffer->footprint);
            memory_occupy(buffer);
        } else {
            pool_give(&memory->pool, buffer->device_block);
            buffer->device_block = NULL;
        }
    }
    return outcome;
}

static enum outcome find_room(struct turn *turn, const struct task *task)
{
    struct memory *memory = &turn->engine->memory;
    struct demand demand = measure(turn->engine, task);
    struct error error;
    if (demand.total > memory->limit) {
        error_set(&error, GPUTASK_NO_MEMORY,
                  "its buffers need %s of device memory, and the memory limit leaves them %s",
                  bytes_describe(demand.total).text, bytes_describe(memory->limit).text);
        return turn_fail(turn, task, &error);
    }
    if (demand.missing == 0)
        return OUTCOME_DONE;
    if (memory->hungry != turn->task)
        memory_review(turn->engine);
    if (memory->hungry && memory->hungry != turn->task) {
        memory->deferred = true;
        turn->aside = &turn->client->deferred;
        return OUTCOME_PARKED;
    }
    memory->evicting = false;
    if (memory->used + demand.missing > memory->limit) {
        error_set(&error, GPUTASK_NO_MEMORY,
                  "its buffers need %s of device memory, and named buffers take too much of the %s "
                  "that the memory limit leaves",
                  bytes_describe(demand.total).text, bytes_describe(memory->limit).text);
        return evict(turn, task, &demand, memory->used + demand.missing - memory->limit, &error);
    }
    const struct allowance *allowance = &turn->engine->allowances[MEMORY_DEVICE];
    enum allowed allowed = allowance_gather(turn->task, MEMORY_DEVICE, demand.missing);
    if (allowed == ASKED) {
        memory->hungry = turn->task;
        return OUTCOME_PARKED;
    }
    if (allowed == REFUSED) {
        error_set(&error, GPUTASK_NO_MEMORY, "its buffers need another %s of device memory: %s",
                  bytes_describe(demand.missing).text, allowance->refusal->text);
        return evict(turn, task, &demand, demand.missing - allowance->kept, &error);
    }
    enum outcome outcome = allocate(turn, task, &error);
    if (outcome != OUTCOME_FAILED)
        return outcome;
    error_set(&error, GPUTASK_NO_MEMORY,
              "its buffers need another %s of device memory, beside %s in use: %s",
              bytes_describe(demand.missing).text, bytes_describe(memory->used).text, error.text);
    return evict(turn, task, &demand, demand.missing, &error);
}

enum outcome memory_place(struct turn *turn, const struct task *task, bool may_replace)
{
    const struct access *accesses = task->accesses;
    bool leaving = false;
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct buffer *buffer = accesses[i].buffer->bound;
        if (buffer->spoiled && !(may_replace && accesses[i].replaces)) {
            turn->task->failure = failure_retain(buffer->spoiled);
            return OUTCOME_FAILED;
        }
        leaving |= buffer->leaving;
    }
    enum outcome outcome = leaving ? OUTCOME_PARKED : find_room(turn, task);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (turn->engine->memory.hungry == turn->task)
        memory_satisfy(turn->engine);

    /* In two rounds, since a buffer that is replaced may also be read. */
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct buffer *buffer = accesses[i].buffer->bound;
        if (!buffer->on_device && !(may_replace && accesses[i].replaces)) {
            segment_restore(&turn->engine->segment, buffer);
            buffer->on_device = true;
        }
    }
    for (uint32_t i = 0; i < task->access_count; i++) {
        accesses[i].buffer->bound->on_device = true;
        failure_replace(&accesses[i].buffer->bound->spoiled, NULL);
    }
    return OUTCOME_DONE;
}
