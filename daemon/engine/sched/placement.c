/* Gets a task the memory that it needs, or parks it until there may be some.
 *
 * A task gets all its device memory or none. The first that cannot becomes the device's
 * `alloc_waiter`. It evicts buffers, which no task may use until they have left, and no other task
 * gets memory before it, so it cannot starve. It loses that place when something other than memory
 * delays it. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

void budgets_relax(struct engine *engine)
{
    if (engine->services.retry && engine->parked.count)
        return;
    budget_relax(&engine->host.budget);
    if (!engine->device.alloc_waiter)
        budget_relax(&engine->device.memory.budget);
}

void placement_review(struct engine *engine)
{
    const struct device_state *device = &engine->device;
    const struct task *waiter = device->alloc_waiter;
    if (!waiter || (device->evicting && device->memory.leaving > 0) || engine->host.growing ||
        device->memory.budget.asking || engine->host.budget.asking)
        return;
    if (waiter->state == TASK_READY ? !client_is_due(waiter->client) : !engine->services.retry)
        alloc_waiter_clear(engine);
}

/* The most host memory that can come free when the submission ends. */
static uint64_t host_memory_of(const struct submission *submission)
{
    uint64_t size = 0;
    for (size_t i = 0; i < submission->follow_ups.count; i++)
        size += pool_round(host_length(submission->follow_ups.items[i].block));
    for (size_t i = 0; i < submission->work.pins.count; i++) {
        const struct buffer *buffer =
            CONTAINER_OF(submission->work.pins.items[i], struct buffer, node);
        size += pool_round(host_length(buffer->storage.host_block));
    }
    return size;
}

/* Whether that much host memory may come free without any client asking for it. Another client's
 * work may go on for ever, so it counts only for what it keeps. */
static bool may_come_free(const struct turn *turn, uint64_t size)
{
    const struct submission *submission;
    uint64_t kept = 0;
    DL_FOREACH (turn->engine->submissions, submission) {
        kept += host_memory_of(submission);
        if (kept >= size || submission->client == turn->client || !submission->client->owner)
            return true;
    }
    return turn->work->streams || turn->segment->body.ops.count ||
           turn->segment->prologue.ops.count || turn->client->snapshots > 0;
}

static struct request request_of(const struct turn *turn, struct error *error)
{
    return (struct request){.work = turn->work, .serial = turn->task->serial, .error = error};
}

static enum outcome conclude(struct turn *turn, const struct task *task,
                             const struct request *request, enum memory_result result)
{
    if (result == MEMORY_OK)
        return OUTCOME_DONE;
    if (result == MEMORY_WAIT ||
        (request->host_lacking && may_come_free(turn, request->host_lacking)))
        return OUTCOME_PARKED;
    return turn_fail(turn, task, request->error);
}

enum outcome place_block(struct turn *turn, const struct task *task, uint64_t size,
                         struct block **block)
{
    struct error error;
    struct request request = request_of(turn, &error);
    return conclude(turn, task, &request, host_take(&turn->engine->host, size, &request, block));
}

enum outcome place_on_host(struct turn *turn, const struct task *task, struct buffer *buffer)
{
    struct error error;
    struct request request = request_of(turn, &error);
    return conclude(turn, task, &request, storage_write_back(&buffer->storage, &request));
}

struct demand {
    uint64_t stamp; /* On each of the task's buffers. */
    uint64_t total, missing;
};

/* Lists in the memory's `wanted` those of the task's buffers that lack a block. */
static struct demand measure(struct device_memory *memory, const struct task *task)
{
    struct demand demand = {.stamp = next_stamp()};
    memory->wanted.count = 0;
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct storage *storage = &task_buffer(task, i)->storage;
        if (storage->node->in_task.stamp == demand.stamp)
            continue;
        storage->node->in_task.stamp = demand.stamp;
        /* Sizes are below 2^48, so these cannot wrap before they saturate. */
        demand.total = MIN(demand.total + storage->footprint, UINT64_C(1) << 63);
        if (!storage->device_block && storage->size > 0) {
            demand.missing += storage->footprint;
            VECTOR_PUSH(&memory->wanted, storage);
        }
    }
    return demand;
}

bool placement_suits_all(struct engine *engine, const struct task *loop)
{
    for (uint32_t i = 0; i < loop->access_count; i++)
        if (task_buffer(loop, i)->storage.poison)
            return false;
    return measure(&engine->device.memory, loop).total <= engine->device.memory.limit;
}

/* Parks the task until `size` bytes have left. If none can, it fails for that `shortage`. */
static enum outcome evict(struct turn *turn, const struct task *task, const struct demand *demand,
                          uint64_t size, const struct error *shortage)
{
    struct device_state *device = &turn->engine->device;
    struct device_memory *memory = &device->memory;
    uint64_t used = memory->used;
    struct error error;
    struct request request = request_of(turn, &error);
    device->alloc_waiter = turn->task;
    device->evicting = true;
    enum memory_result result = memory_evict(memory, size, demand->stamp, &request);
    if (result != MEMORY_OK)
        return conclude(turn, task, &request, result);
    return memory->leaving > 0 || memory->used < used ? OUTCOME_PARKED
                                                      : turn_fail(turn, task, shortage);
}

/* For the task that is first in line. */
static enum outcome allocate(struct turn *turn, const struct task *task,
                             const struct demand *demand)
{
    struct device_memory *memory = &turn->engine->device.memory;
    struct error error;
    if (memory->used + demand->missing > memory->limit) {
        error_set(&error, GPUTASK_NO_MEMORY,
                  "its buffers need %s of device memory, and named buffers take too much of the %s "
                  "that the memory limit leaves",
                  bytes_describe(demand->total).text, bytes_describe(memory->limit).text);
        return evict(turn, task, demand, memory->used + demand->missing - memory->limit, &error);
    }
    enum memory_result result = budget_gather(&memory->budget, demand->missing, turn->task->serial);
    if (result == MEMORY_WAIT) {
        turn->engine->device.alloc_waiter = turn->task;
        return OUTCOME_PARKED;
    }
    if (result == MEMORY_FAILED) {
        error_set(&error, GPUTASK_NO_MEMORY, "its buffers need another %s of device memory: %s",
                  bytes_describe(demand->missing).text, memory->budget.refusal->text);
        return evict(turn, task, demand, demand->missing - memory->budget.kept, &error);
    }
    result = memory_allocate(memory, turn->client->pending_free, &error);
    if (result != MEMORY_FAILED)
        return result == MEMORY_OK ? OUTCOME_DONE : OUTCOME_PARKED;
    error_set(&error, GPUTASK_NO_MEMORY,
              "its buffers need another %s of device memory, beside %s in use: %s",
              bytes_describe(demand->missing).text, bytes_describe(memory->used).text, error.text);
    return evict(turn, task, demand, demand->missing, &error);
}

static enum outcome find_room(struct turn *turn, const struct task *task)
{
    struct device_state *device = &turn->engine->device;
    struct demand demand = measure(&device->memory, task);
    if (demand.total > device->memory.limit) {
        struct error error;
        error_set(&error, GPUTASK_NO_MEMORY,
                  "its buffers need %s of device memory, and the memory limit leaves them %s",
                  bytes_describe(demand.total).text, bytes_describe(device->memory.limit).text);
        return turn_fail(turn, task, &error);
    }
    if (demand.missing == 0)
        return OUTCOME_DONE;
    if (device->alloc_waiter != turn->task)
        placement_review(turn->engine);
    if (device->alloc_waiter && device->alloc_waiter != turn->task) {
        device->deferred = true;
        turn->aside = &turn->client->deferred;
        return OUTCOME_PARKED;
    }
    device->evicting = false;
    return allocate(turn, task, &demand);
}

enum outcome place_buffers(struct turn *turn, const struct task *task, bool may_replace)
{
    bool leaving = false;
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct storage *storage = &task_buffer(task, i)->storage;
        if (storage->poison && !(may_replace && task->accesses[i].replaces)) {
            turn->task->failure = failure_retain(storage->poison);
            return OUTCOME_FAILED;
        }
        leaving |= storage->leaving;
    }
    enum outcome outcome = leaving ? OUTCOME_PARKED : find_room(turn, task);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (turn->engine->device.alloc_waiter == turn->task)
        alloc_waiter_clear(turn->engine);

    /* In two rounds, since a buffer that is replaced may also be read. */
    for (uint32_t i = 0; i < task->access_count; i++) {
        struct storage *storage = &task_buffer(task, i)->storage;
        bool fills = task->accesses[i].replaces || task->accesses[i].overwrites;
        if (!storage->on_device && !(may_replace && fills))
            storage_restore(turn->segment, storage);
    }
    for (uint32_t i = 0; i < task->access_count; i++) {
        task_buffer(task, i)->storage.on_device = true;
        failure_replace(&task_buffer(task, i)->storage.poison, NULL);
    }
    return OUTCOME_DONE;
}
