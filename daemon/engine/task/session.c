/* Makes clients, and names and appends their tasks. */
#include "daemon/engine/task/internal.h"

enum { MAX_RECORDED_BYTES = 512 << 20 };

struct client *client_create(struct engine *engine, void *owner)
{
    struct session *session = must(calloc(1, sizeof *session));
    client_init(&session->client, engine, owner);
    return &session->client;
}

void client_label(struct client *client, const char *label)
{
    free(session_of(client)->label);
    session_of(client)->label = label ? must(strdup(label)) : NULL;
}

void session_name(struct client *client, struct task *task)
{
    struct session *session = session_of(client);
    task->number = ++session->numbered;
    task->label = session->label;
    session->label = NULL;
}

static void record(struct session *session, struct task *task)
{
    struct recording *recording = &session->recordings.items[session->recordings.count - 1];
    if (!recording->failure)
        recording->failure = failure_retain(task->failure);
    if (session->recorded <= MAX_RECORDED_BYTES) {
        session->recorded += task->size;
        VECTOR_PUSH(&recording->body->tasks, task);
        return;
    }
    if (!recording->failure)
        recording->failure =
            failure_create(GPUTASK_LIMIT, "the loop or plan is past the limit of %d MiB of tasks",
                           MAX_RECORDED_BYTES >> 20);
    /* It is not kept, so it poisons its buffers by itself. */
    failure_replace(&task->failure, recording->failure);
    client_enqueue(&session->client, task, session->client.open);
}

void session_append(struct client *client, struct task *task)
{
    struct fused *fused = session_of(client)->fused;
    if (fused)
        fused->launches[fused->count++] = task;
    else if (session_of(client)->recordings.count)
        record(session_of(client), task);
    else
        client_enqueue(client, task, client->open);
}

void add_refusal(struct client *client, const struct error *error, const struct use *uses,
                 size_t count)
{
    struct task *task = task_create(client, &task_kinds[TASK_REFUSAL], NULL, uses, count, 0);
    session_name(client, task);
    task->failure = task->label ? failure_create(error->status, "%s: %s", task->label, error->text)
                                : failure_create(error->status, "%s", error->text);
    session_append(client, task);
}
