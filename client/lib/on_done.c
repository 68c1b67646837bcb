/* Handles the reply that a batch or an acquisition has ended. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "client/lib/area.h"
#include "client/lib/batch.h"
#include "client/lib/buffer.h"
#include "client/lib/replies.h"
#include "common/types.h"

static bool take_export(gputask_client *client, gputask_export *memory, const Wire__Done *done)
{
    memory->id = done->shared_id;
    memory->size = done->shared_size;
    memcpy(memory->uuid, client->uuid, sizeof memory->uuid);
    return memory->size == 0 || (memory->fd = channel_take_descriptor(&client->channel)) >= 0 ||
           client_protocol_error(client, "device memory without its descriptor");
}

/* The host device's memory is a file, and a descriptor that is open only for reading gives no
 * writable mapping of it. A GPU's descriptor has no such mode. */
static bool reopen_read_only(gputask_client *client, gputask_export *memory)
{
    char path[sizeof "/proc/self/fd/2147483647"];
    int writable = memory->fd;

    if (writable < 0 || memory->uuid[0])
        return true;
    snprintf(path, sizeof path, "/proc/self/fd/%d", writable);
    memory->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (memory->fd < 0)
        client_end(client, GPUTASK_LIMIT, "cannot open %s to read a buffer's memory: %s", path,
                   strerror(errno));
    close(writable);
    return memory->fd >= 0;
}

static bool acquisition_complete(gputask_client *client, const struct batch *batch,
                                 const Wire__Done *done)
{
    struct buffer *buffer = batch->acquired;
    uint64_t size = layout_bytes(&buffer->layout);
    bool writable = buffer->acquired_to_write;

    if (done->status != GPUTASK_OK) {
        clear_acquisition(client, buffer);
        return true;
    }
    if (batch->memory && (!take_export(client, batch->memory, done) ||
                          (!writable && !reopen_read_only(client, batch->memory))))
        return false;
    if (batch->data && size > 0) {
        buffer->acquired_data = area_locate(client, done->area, done->offset, size, writable);
        if (!(*batch->data = buffer->acquired_data))
            return false;
    }
    buffer->acquisition = ACQUIRED;
    return true;
}

bool on_done(gputask_client *client, const Wire__Done *message)
{
    struct batch *batch = table_find(&client->batches, message->ticket);

    if (!batch || !batch_is_sent(client, batch))
        return client_protocol_error(client, "the end of an unknown batch");
    /* Downloads must be complete by now, because the user may free their memory afterwards. */
    if (batch->parts > 0 || (batch->lost_part && message->status == GPUTASK_OK))
        return client_protocol_error(client, "the end of a batch whose transfers are unfinished");
    if (message->status != GPUTASK_OK && !reply_check_failure(client, message->status))
        return false;
    if (batch->acquired && !acquisition_complete(client, batch, message))
        return false;

    batch_complete(client, batch, reply_status(message->status), message->message);
    return true;
}
