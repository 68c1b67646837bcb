#include "client/lib/task.h"

#include "client/lib/buffer.h"
#include "common/options.h"
#include "common/util.h"

bool outside_recording(gputask_client *client)
{
    if (!is_recording(client))
        return true;
    return error_set(&client->error, GPUTASK_INVALID, "it may not stand inside a %s",
                     client->loop_depth > 0 ? "loop" : "plan");
}

bool blame_argument(gputask_client *client, size_t index, const char *name)
{
    struct error *error = &client->error;

    if (name)
        return error_set(error, error->status, "argument %zu (%.*s): %s", index + 1, WIRE_MAX_NAME,
                         name, error->text);
    return error_set(error, error->status, "argument %zu: %s", index + 1, error->text);
}

static bool is_refusal(const gputask_client *client)
{
    return client && client->state == CLIENT_LIVE && client->error.status != GPUTASK_AGAIN;
}

/* A refusal that spoils very many buffers is sent several times. */
struct refusal {
    gputask_client *client;
    size_t count;
    uint32_t spoils[1024];
};

static void send_refusal(struct refusal *refusal)
{
    Wire__Refuse message = WIRE__REFUSE__INIT;
    gputask_client *client = refusal->client;

    message.status = client->error.status;
    message.message = client->error.text;
    message.n_spoils = refusal->count;
    message.spoils = refusal->spoils;
    request(client, WIRE__REQUEST__REQUEST_REFUSE, &message.base);
    refusal->count = 0;
}

static void spoil(struct refusal *refusal, uint64_t handle)
{
    const struct buffer *buffer = table_find(&refusal->client->buffers, handle);

    if (!buffer)
        return;
    if (refusal->count == COUNT_OF(refusal->spoils))
        send_refusal(refusal);
    refusal->client->touched_named |= buffer->named;
    refusal->spoils[refusal->count++] = handle_id(handle);
}

static void name_task(gputask_client *client, const char *what)
{
    struct error *error = &client->error;

    if (client->label[0])
        error_set(error, error->status, "task \"%s\" (%s): %s", client->label, what, error->text);
    else
        error_set(error, error->status, "%s: %s", what, error->text);
    client->label[0] = '\0';
}

gputask_status refuse(gputask_client *client, const char *what)
{
    if (is_refusal(client)) {
        error_set(&client->error, client->error.status, "%s: %s", what, client->error.text);
        send_refusal(&(struct refusal){.client = client});
    }
    return status_of(client, false);
}

gputask_status refuse_task(gputask_client *client, const char *what, const uint64_t *written,
                           size_t count)
{
    struct refusal refusal = {.client = client};

    if (is_refusal(client)) {
        name_task(client, what);
        for (size_t i = 0; i < count; i++)
            spoil(&refusal, written[i]);
        send_refusal(&refusal);
    }
    return status_of(client, false);
}

gputask_status refuse_task_with(gputask_client *client, const char *what, const gputask_arg *args,
                                size_t count)
{
    struct refusal refusal = {.client = client};

    if (is_refusal(client)) {
        name_task(client, what);
        for (size_t i = 0; args && i < count; i++)
            if (args[i].kind != GPUTASK_ARG_SCALAR && args[i].kind != GPUTASK_ARG_STRUCT &&
                args[i].mode != GPUTASK_READ)
                spoil(&refusal, args[i].buffer.id);
        send_refusal(&refusal);
    }
    return status_of(client, false);
}

gputask_status gputask_refuse(gputask_client *client, const char *reason)
{
    if (!client_usable(client) || !require_pointer(client, reason, "the reason"))
        return status_of(client, false);
    error_set(&client->error, GPUTASK_CANCELLED, "%s", reason);
    send_refusal(&(struct refusal){.client = client});
    return status_of(client, client_usable(client));
}

static bool set_label(gputask_client *client, const char *label)
{
    Wire__Text message = WIRE__TEXT__INIT;

    if (!require_pointer(client, label, "the text"))
        return false;
    size_t length = strlen(label);
    if (length > WIRE_MAX_NAME)
        return error_set(&client->error, GPUTASK_LIMIT, "%zu bytes are past the limit of %d",
                         length, WIRE_MAX_NAME);
    memcpy(client->label, label, length + 1);
    message.text = client->label;
    return request(client, WIRE__REQUEST__REQUEST_LABEL, &message.base);
}

gputask_status gputask_label(gputask_client *client, const char *label)
{
    return end_call(client, begin_call(client) && set_label(client, label), "label");
}

static bool set_priority(gputask_client *client, gputask_priority priority)
{
    Wire__Priority message = WIRE__PRIORITY__INIT;

    if (!priority_check(priority, &client->error))
        return false;
    message.priority = priority;
    return request(client, WIRE__REQUEST__REQUEST_PRIORITY, &message.base);
}

gputask_status gputask_priority_set(gputask_client *client, gputask_priority priority)
{
    return end_call(client, begin_call(client) && set_priority(client, priority),
                    "setting a priority");
}
