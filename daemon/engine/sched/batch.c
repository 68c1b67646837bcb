/* A batch completes, and its client is told, when its last reference goes. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

struct batch *batch_create(struct client *client)
{
    struct batch *batch = must(calloc(1, sizeof *batch));
    batch->client = client;
    batch->references = 1;
    DL_APPEND(client->batches, batch);
    return batch;
}

struct batch *batch_detach(struct task *task, struct task **list)
{
    struct batch *batch = task->batch;
    DL_DELETE(batch->tasks, task);
    DL_APPEND(*list, task);
    task->batch = NULL;
    return batch;
}

void batch_fail(struct batch *batch, const struct task *task)
{
    if (batch->failure && batch->failure_serial < task->serial)
        return;
    failure_replace(&batch->failure, task->failure);
    batch->failure_serial = task->serial;
}

void batch_submit(struct batch *batch, uint64_t ticket)
{
    batch->completion.ticket = ticket;
    HASH_ADD(hh, batch->client->by_ticket, completion.ticket, sizeof ticket, batch);
    batch_release(batch);
}

void batch_complete(struct batch *batch)
{
    struct client *client = batch->client;
    if (batch->failure) {
        batch->completion.status = batch->failure->status;
        batch->completion.message = batch->failure->text;
    }
    if (client->owner)
        client->engine->services.events->done(client->owner, &batch->completion);
    else
        client_wake(client);
    DL_DELETE(client->batches, batch);
    HASH_DELETE(hh, client->by_ticket, batch);
    failure_release(batch->failure);
    free(batch);
}
