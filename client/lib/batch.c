#include "client/lib/batch.h"

#include <stdlib.h>

#include "client/lib/save.h"
#include "client/lib/wait.h"

struct batch *batch_create(gputask_client *client)
{
    return table_add(&client->batches, sizeof(struct batch), &client->error);
}

static void move(struct batch *batch, struct batch_list *list)
{
    if (batch->list)
        TAILQ_REMOVE(batch->list, batch, link);
    batch->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, batch, link);
}

void batch_mark_submitted(gputask_client *client, struct batch *batch, struct batch_list *list)
{
    batch->position = client->backlog.added + !backlog_is_empty(client);
    move(batch, list);
}

bool batch_is_sent(const gputask_client *client, const struct batch *batch)
{
    return (batch->list == &client->ticketed || batch->list == &client->unticketed) &&
           client->backlog.removed >= batch->position;
}

bool batch_is_complete(const gputask_client *client, const struct wait *wait)
{
    const struct batch *batch = table_find(&client->batches, wait->ticket);

    return !batch || batch == client->unreported || batch->list == &client->completed;
}

void batch_cleanup(void *object)
{
    struct batch *batch = object;

    handle_list_free(&batch->saves);
    free(batch->message);
}

static void batch_free(gputask_client *client, struct batch *batch)
{
    move(batch, NULL);
    batch_cleanup(batch);
    table_remove(&client->batches, batch);
}

/* Of the batches without a ticket, only the first to have failed in program order is kept. */
static void keep_first_failure(gputask_client *client, struct batch *batch)
{
    struct batch *kept = client->unreported;

    if (batch->status == GPUTASK_OK || (kept && kept->handle < batch->handle)) {
        batch_free(client, batch);
        return;
    }
    if (kept)
        batch_free(client, kept);
    move(batch, NULL);
    client->unreported = batch;
}

void saves_release(gputask_client *client, struct handle_list *saves)
{
    for (size_t i = 0; i < saves->count; i++) {
        struct save *save = table_find(&client->saves, saves->items[i]);
        if (--save->owners == 0)
            table_remove(&client->saves, save);
    }
    handle_list_free(saves);
}

void batch_complete(gputask_client *client, struct batch *batch, gputask_status status,
                    const char *message)
{
    /* A refused call gives its status to its batch. But these two statuses would tell the caller
     * that the batch is still running. */
    bool is_transient = status == GPUTASK_INTERRUPTED || status == GPUTASK_DEADLOCK;

    batch->status = is_transient ? GPUTASK_CANCELLED : status;
    if (status != GPUTASK_OK)
        batch->message = strdup(message);
    /* The user may try the faulty map again from another line. Forget it, so that the next error
     * names that line. */
    client->maps_are_stale |= status == GPUTASK_COMPILE && client->locator;
    saves_release(client, &batch->saves);
    if (batch->list == &client->unticketed)
        keep_first_failure(client, batch);
    else
        move(batch, &client->completed);
}

void batches_fail_all(gputask_client *client)
{
    struct batch *batch;

    while ((batch = TAILQ_FIRST(&client->ticketed)) || (batch = TAILQ_FIRST(&client->unticketed)))
        batch_complete(client, batch, client->ending.status, client->ending.text);
}

bool batch_take(gputask_client *client, struct batch *batch)
{
    bool succeeded = batch->status == GPUTASK_OK;

    if (!succeeded)
        error_set(&client->error, batch->status, "%s",
                  batch->message ? batch->message : gputask_status_name(batch->status));
    if (batch == client->unreported)
        client->unreported = NULL;
    batch_free(client, batch);
    watch_update(client);
    return succeeded;
}
