#include "client/lib/acquire.h"

#include <unistd.h>

#include "client/lib/buffer.h"
#include "client/lib/task.h"
#include "common/types.h"

/* Where the result of an acquisition goes. */
struct target {
    bool on_device;
    void **data;
    gputask_export *memory;
};

static struct target on_host(void **data)
{
    if (data)
        *data = NULL;
    return (struct target){.data = data};
}

static struct target on_device(gputask_export *memory)
{
    if (memory)
        *memory = (gputask_export){.fd = -1};
    return (struct target){.on_device = true, .memory = memory};
}

static struct buffer *check(gputask_client *client, gputask_buffer handle, gputask_mode mode,
                            struct target target)
{
    if (!outside_recording(client) ||
        !require_pointer(client, target.on_device ? (void *)target.memory : target.data,
                         "the place for the address"))
        return NULL;

    struct buffer *buffer = table_require(&client->buffers, handle.id, &client->error);
    if (!buffer)
        return NULL;
    if (mode != GPUTASK_READ && mode != GPUTASK_WRITE && mode != GPUTASK_RW)
        error_set(&client->error, GPUTASK_INVALID, "the mode must be read, write or rw");
    else if (target.on_device && !buffer->named)
        error_set(&client->error, GPUTASK_INVALID,
                  "only a named buffer can be acquired on the device");
    else if (buffer->acquisition == NOT_ACQUIRED)
        return buffer;
    else
        error_set(&client->error, GPUTASK_DEADLOCK,
                  "this client has acquired the buffer already, and must release it first");
    return NULL;
}

static struct batch *begin(gputask_client *client, gputask_buffer handle, gputask_mode mode,
                           struct target target)
{
    Wire__Acquire message = WIRE__ACQUIRE__INIT;
    struct buffer *buffer = check(client, handle, mode, target);
    struct batch *batch = buffer ? batch_create(client) : NULL;

    if (!batch) {
        /* An acquisition is a batch of its own, so its failure does not fail the open batch. The
         * exception is one inside a loop or a plan, where it is not allowed. */
        if (is_recording(client))
            refuse(client, "acquire");
        else
            error_set(&client->error, client->error.status, "acquire: %s", client->error.text);
        return NULL;
    }
    batch->acquired = buffer;
    batch->data = target.data;
    batch->memory = target.memory;
    buffer->acquisition = ACQUIRING;
    buffer->acquired_to_write = mode != GPUTASK_READ;
    client->acquisitions++;
    batch_mark_submitted(client, batch, &client->ticketed);
    task_added(client);

    message.ticket = batch->handle;
    message.buffer = handle_id(handle.id);
    message.mode = mode;
    message.on_device = target.on_device;
    /* If these fail, the client has ended, and so has the batch. */
    if (request(client, WIRE__REQUEST__REQUEST_ACQUIRE, &message.base))
        requests_deliver(client);
    return batch;
}

static gputask_status acquire_later(gputask_client *client, gputask_buffer buffer,
                                    gputask_mode mode, struct target target, gputask_ticket *ticket)
{
    const struct batch *batch = NULL;

    if (begin_call(client) && require_pointer(client, ticket, "`ticket`"))
        batch = begin(client, buffer, mode, target);
    if (ticket)
        ticket->id = batch ? batch->handle : 0;
    return status_of(client, batch);
}

gputask_status gputask_acquire_begin(gputask_client *client, gputask_buffer buffer,
                                     gputask_mode mode, void **data, gputask_ticket *ticket)
{
    return acquire_later(client, buffer, mode, on_host(data), ticket);
}

gputask_status gputask_acquire_device_begin(gputask_client *client, gputask_buffer buffer,
                                            gputask_mode mode, gputask_export *memory,
                                            gputask_ticket *ticket)
{
    return acquire_later(client, buffer, mode, on_device(memory), ticket);
}

/* Cancels an acquisition whose wait was given up, because the caller has no ticket with which to
 * wait again. It may have been granted meanwhile. */
static bool withdraw(gputask_client *client, struct batch *batch, struct wait *wait)
{
    const struct error reason = client->error;

    wait->stop_rule = UNTIL_OVER;
    if (!notice_id(client, WIRE__REQUEST__REQUEST_CANCEL, batch->handle) || !wait_for(client, wait))
        return false;
    if (batch_take(client, batch))
        return true;
    if (client->error.status == GPUTASK_CANCELLED)
        client->error = reason;
    return false;
}

static bool acquire(gputask_client *client, gputask_buffer buffer, gputask_mode mode,
                    struct target target, enum stop_rule stop_rule)
{
    if (!wait_for_need(client, NEED_CREDIT, stop_rule))
        return false;
    struct batch *batch = begin(client, buffer, mode, target);
    if (!batch)
        return false;

    struct wait wait = {.over = batch_is_complete, .ticket = batch->handle, .stop_rule = stop_rule};
    if (wait_for(client, &wait))
        return batch_take(client, batch);
    return client_usable(client) && withdraw(client, batch, &wait);
}

gputask_status gputask_acquire(gputask_client *client, gputask_buffer buffer, gputask_mode mode,
                               void **data)
{
    return status_of(client, acquire(client, buffer, mode, on_host(data), UNTIL_SIGNAL));
}

gputask_status gputask_acquire_device(gputask_client *client, gputask_buffer buffer,
                                      gputask_mode mode, gputask_export *memory)
{
    return status_of(client, acquire(client, buffer, mode, on_device(memory), UNTIL_SIGNAL));
}

bool acquisition_release(gputask_client *client, struct buffer *buffer)
{
    if (buffer->acquisition == NOT_ACQUIRED)
        return error_set(&client->error, GPUTASK_INVALID, "the buffer is not acquired");
    if (buffer->acquisition == ACQUIRING)
        return error_set(&client->error, GPUTASK_INVALID,
                         "the buffer is being acquired: wait for that ticket first");
    if (buffer->layout.type == GPUTASK_BOOL && buffer->acquired_to_write && buffer->acquired_data)
        bools_copy(buffer->acquired_data, buffer->acquired_data, buffer->layout.elements);
    clear_acquisition(client, buffer);
    return notice_id(client, WIRE__REQUEST__REQUEST_RELEASE, handle_id(buffer->handle)) &&
           requests_deliver(client);
}

bool acquire_to_read(gputask_client *client, struct buffer *buffer, void **data)
{
    return acquire(client, (gputask_buffer){buffer->handle}, GPUTASK_READ, on_host(data),
                   UNTIL_INTERRUPTION);
}

/* An acquisition on the device copies nothing. */
bool await_writes(gputask_client *client, struct buffer *buffer)
{
    gputask_export memory;

    if (!acquire(client, (gputask_buffer){buffer->handle}, GPUTASK_READ, on_device(&memory),
                 UNTIL_INTERRUPTION))
        return false;
    close(memory.fd);
    return acquisition_release(client, buffer);
}

gputask_status gputask_release(gputask_client *client, gputask_buffer buffer)
{
    struct buffer *found =
        client_usable(client) ? table_require(&client->buffers, buffer.id, &client->error) : NULL;

    return status_of(client, found && acquisition_release(client, found));
}
