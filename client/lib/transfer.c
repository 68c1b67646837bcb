#include "client/lib/transfer.h"

#include <inttypes.h>

#include "client/lib/staging.h"
#include "client/lib/task.h"
#include "common/types.h"

struct range {
    uint64_t first, count;
};

/* Describes a transfer. If `range` is NULL, it covers the whole buffer. */
static bool describe(gputask_client *client, Wire__Request type, gputask_buffer handle,
                     const struct range *range, const void *data, struct transfer *transfer)
{
    bool uploads = type == WIRE__REQUEST__REQUEST_UPLOAD;

    const struct buffer *buffer =
        buffer_use_data(client, handle, uploads ? GPUTASK_WRITE : GPUTASK_READ);
    if (!buffer)
        return false;

    const gputask_layout *layout = &buffer->layout;
    uint64_t first = range ? range->first : 0, count = range ? range->count : layout->elements;
    if (first > layout->elements || count > layout->elements - first)
        return error_set(&client->error, GPUTASK_INVALID,
                         "%" PRIu64 " elements from element %" PRIu64 " on are past the end of %s",
                         count, first, layout_describe(layout).text);

    size_t element_size = type_size(layout->type);
    *transfer = (struct transfer){
        .type = type,
        .buffer = handle_id(handle.id),
        .whole = uploads && count == layout->elements,
        .of_bools = layout->type == GPUTASK_BOOL,
        .size = count * element_size,
        .offset = first * element_size,
        .left = count * element_size,
        .data = (void *)data,
        .batch = client->open,
    };
    return count == 0 || require_pointer(client, data, "the data");
}

static bool nothing_is_deferred(const gputask_client *client, const struct wait *wait)
{
    (void)wait;
    return backlog_is_empty(client);
}

static bool start(gputask_client *client, struct transfer *transfer, bool blocking)
{
    if (transfer->left <= WIRE_MAX_INLINE)
        return transfer_inline(client, transfer);

    struct transfer *deferred = request_transfer(client, transfer);
    if (!deferred || !blocking)
        return deferred && requests_send(client);

    const struct wait wait = {.over = nothing_is_deferred, .stop_rule = UNTIL_INTERRUPTION};
    gputask_status outcome = GPUTASK_OK;
    deferred->outcome = &outcome;
    if (wait_for(client, &wait))
        return outcome == GPUTASK_OK ||
               error_set(&client->error, outcome, "%s", transfer_drop_reason(outcome));
    /* The transfer is still in the backlog, and the user may free its data once this returns. */
    deferred->outcome = NULL;
    deferred->dropped = client->error.status;
    return false;
}

/* Inside a loop or a plan, the data is uploaded once to a second buffer, and each pass copies it
 * from there. */
static bool record_upload(gputask_client *client, gputask_buffer buffer, struct transfer *transfer,
                          bool blocking)
{
    gputask_buffer source;

    if (!transfer->whole)
        return outside_recording(client);
    if (!buffer_add_source(client, buffer, &source))
        return false;
    transfer->buffer = handle_id(source.id);
    return start(client, transfer, blocking) && buffer_copy(client, buffer, source);
}

static gputask_status upload(gputask_client *client, gputask_buffer buffer,
                             const struct range *range, const void *data, bool always_block)
{
    struct transfer transfer = {0};
    bool started = (always_block || begin_call(client)) &&
                   (buffer_is_temporary(client, buffer) || outside_recording(client)) &&
                   describe(client, WIRE__REQUEST__REQUEST_UPLOAD, buffer, range, data, &transfer);

    if (started) {
        bool blocking = always_block || !client->nonblocking;
        started = is_recording(client) ? record_upload(client, buffer, &transfer, blocking)
                                       : start(client, &transfer, blocking);
    }
    return end_task_call(client, started, "upload", buffer);
}

static gputask_status download(gputask_client *client, gputask_buffer buffer,
                               const struct range *range, void *data)
{
    struct transfer transfer = {0};
    bool started =
        begin_call(client) && outside_recording(client) &&
        describe(client, WIRE__REQUEST__REQUEST_DOWNLOAD, buffer, range, data, &transfer) &&
        start(client, &transfer, false);

    return end_task_call(client, started, "download", (gputask_buffer){0});
}

bool upload_now(gputask_client *client, gputask_buffer buffer, const void *data)
{
    return upload(client, buffer, NULL, data, true) == GPUTASK_OK;
}

gputask_status gputask_upload(gputask_client *client, gputask_buffer buffer, const void *data)
{
    return upload(client, buffer, NULL, data, false);
}

gputask_status gputask_upload_part(gputask_client *client, gputask_buffer buffer, uint64_t first,
                                   uint64_t count, const void *data)
{
    return upload(client, buffer, &(struct range){first, count}, data, false);
}

gputask_status gputask_download(gputask_client *client, gputask_buffer buffer, void *data)
{
    return download(client, buffer, NULL, data);
}

gputask_status gputask_download_part(gputask_client *client, gputask_buffer buffer, uint64_t first,
                                     uint64_t count, void *data)
{
    return download(client, buffer, &(struct range){first, count}, data);
}
