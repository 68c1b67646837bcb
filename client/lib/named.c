/* Named buffers. Each of these calls waits for the daemon's answer, and is not part of a batch.
 * The exception is the upload that fills a new buffer. */
#include "client/lib/acquire.h"
#include "client/lib/origin.h"
#include "client/lib/question.h"
#include "client/lib/session.h"
#include "client/lib/task.h"
#include "client/lib/transfer.h"
#include "common/types.h"

static bool check_name(gputask_client *client, const char *name)
{
    if (!require_pointer(client, name, "the buffer's name"))
        return false;
    if (!name[0])
        return error_set(&client->error, GPUTASK_INVALID, "the buffer's name is empty");
    if (strlen(name) > WIRE_MAX_NAME)
        return error_set(&client->error, GPUTASK_LIMIT,
                         "the buffer's name is past the limit of %d bytes", WIRE_MAX_NAME);
    return true;
}

static struct buffer *open_buffer(gputask_client *client, const char *name,
                                  Wire__NamedOpen *message, gputask_buffer *handle,
                                  struct question *question)
{
    *question = (struct question){.type = WIRE__REQUEST__REQUEST_NAMED_OPEN};
    if (!check_name(client, name) ||
        !require_pointer(client, handle, "the place for the buffer's handle") ||
        !session_reach_named(client))
        return NULL;
    struct buffer *buffer = table_add(&client->buffers, sizeof *buffer, &client->error);
    if (!buffer)
        return NULL;

    message->id = handle_id(buffer->handle);
    message->name = (char *)name;
    if (!ask(client, question, &message->base)) {
        table_remove(&client->buffers, buffer);
        return NULL;
    }
    buffer->named = true;
    buffer->layout = question->layout;
    handle->id = buffer->handle;
    return buffer;
}

/* Destroys the handle that a failed call has made. Returns false. */
static bool drop_handle(gputask_client *client, struct buffer *buffer)
{
    uint32_t id = handle_id(buffer->handle);

    table_remove(&client->buffers, buffer);
    if (client_usable(client) && request_id(client, WIRE__REQUEST__REQUEST_BUFFER_DESTROY, id))
        requests_deliver(client);
    return false;
}

/* Uploads a new buffer's data, and then lets other clients open it. If the upload fails or is
 * dropped, the buffer is removed. Neither outcome needs credit, because the client that delays
 * this one's tasks may itself be waiting to open the buffer. */
static bool fill_and_publish(gputask_client *client, struct buffer *buffer, const char *name,
                             const void *data)
{
    client->filling = true;
    bool filled =
        upload_now(client, (gputask_buffer){buffer->handle}, data) && await_writes(client, buffer);
    client->filling = false;
    if (filled)
        return origin_set(client, buffer, name, data) &&
               notice(client, WIRE__REQUEST__REQUEST_NAMED_PUBLISH, NULL) &&
               requests_deliver(client);

    if (client_usable(client))
        notice(client, WIRE__REQUEST__REQUEST_NAMED_ABANDON, NULL);
    return drop_handle(client, buffer);
}

static bool create(gputask_client *client, const char *name, gputask_layout *layout,
                   const void *data, bool exist_ok, gputask_buffer *handle)
{
    Wire__NamedOpen message = WIRE__NAMED_OPEN__INIT;
    struct question answer;

    message.create = true;
    message.exist_ok = exist_ok;
    message.type = layout->type;
    message.n_shape = layout->rank;
    message.shape = layout->shape;
    message.unpublished = data && layout_bytes(layout) > 0;
    /* A second pass would find that the name exists. */
    if ((message.unpublished || !exist_ok) && !outside_recording(client)) {
        refuse(client, message.unpublished ? "filling a named buffer" : "creating a named buffer");
        return false;
    }

    struct buffer *buffer = open_buffer(client, name, &message, handle, &answer);
    if (!buffer)
        return false;

    bool ready = true;
    /* The layout decides how much of the user's memory is read and written. */
    if (!layout_equal(&buffer->layout, layout))
        ready = client_protocol_error(client, "a named buffer of the wrong layout");
    else if (message.unpublished && answer.created)
        ready = fill_and_publish(client, buffer, name, data);
    else if (message.unpublished)
        ready =
            origin_check(client, buffer, name, answer.origin, data) || drop_handle(client, buffer);
    if (!ready)
        *handle = (gputask_buffer){0};
    return ready;
}

gputask_status gputask_named_create(gputask_client *client, const char *name, gputask_type type,
                                    uint32_t rank, const uint64_t *shape, const void *data,
                                    bool exist_ok, gputask_buffer *buffer)
{
    gputask_layout layout;

    if (buffer)
        *buffer = (gputask_buffer){0};
    return status_of(client, begin_call_with(client, NEED_CREDIT) &&
                                 buffer_layout_init(client, &layout, type, rank, shape) &&
                                 create(client, name, &layout, data, exist_ok, buffer));
}

gputask_status gputask_named_open(gputask_client *client, const char *name, gputask_buffer *buffer)
{
    Wire__NamedOpen message = WIRE__NAMED_OPEN__INIT;
    struct question answer;

    if (buffer)
        *buffer = (gputask_buffer){0};
    return status_of(client, begin_call_with(client, NEED_CREDIT) &&
                                 open_buffer(client, name, &message, buffer, &answer));
}

gputask_status gputask_named_remove(gputask_client *client, const char *name)
{
    struct question question = {.type = WIRE__REQUEST__REQUEST_NAMED_REMOVE};
    Wire__Text message = WIRE__TEXT__INIT;

    message.text = (char *)name;
    return status_of(client, begin_call_with(client, NEED_CREDIT) && check_name(client, name) &&
                                 session_reach_named(client) &&
                                 ask(client, &question, &message.base));
}

gputask_status gputask_named_list(gputask_client *client, gputask_lister *lister, void *context)
{
    struct question question = {
        .type = WIRE__REQUEST__REQUEST_NAMED_LIST,
        .lister = lister,
        .context = context,
    };

    return status_of(
        client, begin_call_with(client, NEED_CREDIT) &&
                    (lister ? session_reach_named(client) && ask(client, &question, NULL)
                            : error_set(&client->error, GPUTASK_INVALID, "the lister is NULL")));
}
