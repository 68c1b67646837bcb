/* Uploads and downloads. A small one carries its data. A large one comes in parts through *staging*
 * memory, which the client shares with the device, and keeps its buffer until the end. */
#include "daemon/engine/task/internal.h"

enum { EARLY_UPLOADS = 4 };

/* The data of a small upload follows it. */
struct transfer_task {
    bool upload, staged, begun;
    size_t sent; /* Parts. */
    VECTOR(struct part) parts;
};

static struct transfer_task *transfer_of(const struct task *task)
{
    return task_payload(task);
}

static uint64_t staging_size(const struct engine *engine)
{
    enum { LEAST = 64 << 10, MOST = 32 << 20 };
    return MAX(MIN(MIN(engine->host.limit / 8, file_size_limit()) / LEAST * LEAST, MOST), LEAST);
}

void add_staging(struct client *client)
{
    client_enqueue(client, task_create(client, &task_kinds[TASK_STAGING], NULL, NULL, 0, 0),
                   client->open);
    client_flush(client);
}

enum outcome staging_run(struct turn *turn, const struct task *task)
{
    struct staging *staging = &session_of(turn->client)->staging;
    if (place_block(turn, task, staging_size(turn->engine), &staging->block) == OUTCOME_PARKED)
        return OUTCOME_PARKED;
    /* Without memory the answer is empty, and the library fails the transfer that needed it. */
    failure_replace(&turn->task->failure, NULL);
    turn->engine->services.events->staging(turn->client->owner, host_place(staging->block),
                                           host_length(staging->block));
    return OUTCOME_DONE;
}

/* Its client waits for the answer. */
bool staging_outlasts_cancel(const struct task *task)
{
    return task->client->owner;
}

static bool is_answered(const struct transfer_task *transfer)
{
    return transfer->staged || !transfer->upload;
}

void add_transfer(struct client *client, const struct transfer *transfer)
{
    const struct use use = {transfer->buffer, transfer->upload ? GPUTASK_WRITE : GPUTASK_READ,
                            NOT_PASSED, transfer->upload && transfer->whole};
    size_t carried = transfer->upload && !transfer->staged ? transfer->part.size : 0;
    struct task *task = task_create(client, &task_kinds[TASK_TRANSFER], NULL, &use, 1,
                                    sizeof(struct transfer_task) + carried);
    struct transfer_task *copy = transfer_of(task);
    *copy = (struct transfer_task){.upload = transfer->upload, .staged = transfer->staged};
    if (carried)
        memcpy(copy + 1, transfer->data, carried);
    VECTOR_PUSH(&copy->parts, transfer->part);
    task->name = transfer->upload ? "upload" : "download";
    task->alone = transfer->staged;

    struct staging *staging = &session_of(client)->staging;
    staging->parts += transfer->staged;
    staging->transfer = transfer->part.more ? task : NULL;
    session_name(client, task);
    /* The uploads that begin a batch can run while the client is still adding their readers. */
    bool is_early = transfer->upload && !client->unadmitted && client->group.tasks < EARLY_UPLOADS;
    client_enqueue(client, task, client->open); /* No loop or plan records it. */
    if (transfer->staged || is_early)
        client_flush(client);
}

void add_part(struct client *client, const struct part *part)
{
    struct staging *staging = &session_of(client)->staging;
    struct task *task = staging->transfer;
    staging->parts++;
    if (!task) {
        client->engine->services.events->transferred(client->owner, part->id, true, NULL, 0);
        return;
    }
    VECTOR_PUSH(&transfer_of(task)->parts, *part);
    task->charge += sizeof *part;
    client->charge += sizeof *part;
    staging->transfer = part->more ? task : NULL;
    if (task->state == TASK_STARVED)
        ready_push(task);
}

void client_abort_transfer(struct client *client, const struct error *cause)
{
    struct task *task = session_of(client)->staging.transfer;
    if (!task)
        return;
    struct failure *failure = failure_create(cause->status, "%s", cause->text);
    task_abandon(task, failure);
    failure_release(failure);
}

void transfer_refuse(struct task *task)
{
    struct client *client = task->client;
    struct transfer_task *transfer = transfer_of(task);
    if (session_of(client)->staging.transfer == task)
        session_of(client)->staging.transfer = NULL;
    for (; transfer->sent < transfer->parts.count; transfer->sent++)
        if (client->owner && is_answered(transfer))
            client->engine->services.events->transferred(
                client->owner, transfer->parts.items[transfer->sent].id, true, NULL, 0);
}

void transfer_release(struct task *task)
{
    free(transfer_of(task)->parts.items);
}

uint64_t transfer_staged_parts(const struct task *task)
{
    bool staged = task_is(task, TASK_TRANSFER) && transfer_of(task)->staged;
    return staged ? transfer_of(task)->parts.count - transfer_of(task)->sent : 0;
}

enum outcome transfer_prepare(struct turn *turn, const struct task *task, bool may_replace,
                              uint64_t size, struct block **block)
{
    *block = NULL;
    enum outcome outcome = place_block(turn, task, size, block);
    if (outcome == OUTCOME_DONE)
        outcome = place(turn, task, may_replace);
    if (outcome != OUTCOME_DONE)
        host_give(&turn->engine->host, *block);
    return outcome;
}

static void give_back(struct submission *submission, const struct follow_up *part)
{
    host_give(&submission->client->engine->host, part->block);
}

static void answer(struct submission *submission, const struct follow_up *part)
{
    const struct client *client = submission->client;
    bool has_data = part->block && !part->failed;
    if (client->owner)
        client->engine->services.events->transferred(client->owner, part->id, part->failed,
                                                     has_data ? host_pointer(part->block) : NULL,
                                                     has_data ? part->block->length : 0);
    give_back(submission, part);
}

enum outcome transfer_run(struct turn *turn, const struct task *task)
{
    struct transfer_task *transfer = transfer_of(task);
    const struct part *part = &transfer->parts.items[transfer->sent];
    uint64_t carried = transfer->staged ? 0 : part->size;
    struct block *block;
    enum outcome outcome = transfer_prepare(turn, task, !transfer->begun, carried, &block);
    if (outcome != OUTCOME_DONE)
        return outcome;
    transfer->begun = true;

    device_address host = block ? block->address : 0;
    if (transfer->staged)
        host = session_of(turn->client)->staging.block->address + part->staging_offset;
    else if (block && transfer->upload)
        memcpy(host_pointer(block), transfer + 1, carried);
    storage_transfer(turn->work, &task->accesses[0].buffer->storage, part->offset, part->size, host,
                     transfer->upload);
    VECTOR_PUSH(
        &turn->submission->follow_ups,
        (struct follow_up){is_answered(transfer) ? answer : give_back, part->id, .block = block});
    turn->submission->closed |= transfer->staged;

    if (++transfer->sent < transfer->parts.count)
        return OUTCOME_UNFINISHED;
    transfer->sent = transfer->parts.count = 0;
    turn->client->charge -= task->charge - task->size;
    turn->task->charge = task->size;
    return session_of(turn->client)->staging.transfer == task ? OUTCOME_STARVED : OUTCOME_DONE;
}
