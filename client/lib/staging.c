/* The staging memory is divided into slots. A part takes the first run of free slots, however
 * short, so a part that waits for an acquired buffer blocks no other. Each part is sent as soon
 * as it is filled, so the device copies one part while the client copies the next. */
#include "client/lib/staging.h"

#include <stdlib.h>

#include "client/lib/area.h"
#include "client/lib/batch.h"
#include "client/lib/copier.h"
#include "client/lib/requests.h"
#include "common/types.h"
#include "common/util.h"

enum {
    SLOT_SIZE = 64 << 10,
    MAX_SLOTS = 1024,
    PARTS = 8, /* Of a transfer, as far as these two sizes allow. */
    MIN_PART_SIZE = 512 << 10,
    MAX_PART_SIZE = 4 << 20,
    MIN_STREAMED_DOWNLOAD = 512 << 10,
    MIN_POPULATED = 4 << 20, /* NumPy asks for huge pages from this size on. */
    POPULATE_SIZE = 32 << 20,
};

struct staging {
    enum { STAGING_ASKED, STAGING_DENIED, STAGING_READY } state;
    uint64_t area;
    unsigned char *memory;
    size_t slot_count;
    uint64_t slots[MAX_SLOTS]; /* The part that is in each, or 0. */
};

/* A part of a transfer that the worker will answer with TRANSFERRED. */
struct part {
    uint64_t handle;
    struct batch *batch;
    unsigned char *destination; /* NULL for an upload. */
    size_t size;
    bool staged;
    enum copy_kind kind;
    size_t slot;
};

static bool is_upload(const struct transfer *transfer)
{
    return transfer->type == WIRE__REQUEST__REQUEST_UPLOAD;
}

static unsigned char *next_byte(const struct transfer *transfer)
{
    return transfer->left ? transfer->data + (transfer->size - transfer->left) : NULL;
}

/* The device reads memory faster than it reads the processors' caches. */
static enum copy_kind kind_of(const struct transfer *transfer)
{
    if (is_upload(transfer))
        return transfer->of_bools ? COPY_BOOLS : COPY_STREAMING;
    return transfer->size >= MIN_STREAMED_DOWNLOAD ? COPY_STREAMING : COPY_PLAIN;
}

static size_t next_part_size(const struct transfer *transfer)
{
    size_t share = roundup(transfer->size / PARTS, SLOT_SIZE);

    return MIN(MIN(MAX(share, MIN_PART_SIZE), MAX_PART_SIZE), transfer->left);
}

static struct part *part_create(gputask_client *client, const struct transfer *transfer,
                                size_t size)
{
    struct part *part = table_add(&client->parts, sizeof *part, &client->error);

    if (part) {
        part->batch = transfer->batch;
        part->batch->parts++;
        part->destination = is_upload(transfer) ? NULL : next_byte(transfer);
        part->size = size;
        part->kind = kind_of(transfer);
    }
    return part;
}

/* Takes the next `size` bytes off the transfer. */
static Wire__Transfer cut(struct transfer *transfer, size_t size)
{
    Wire__Transfer message = WIRE__TRANSFER__INIT;

    message.buffer = transfer->buffer;
    message.offset = transfer->offset;
    message.size = size;
    message.whole = transfer->whole;
    transfer->offset += size;
    transfer->left -= size;
    message.more = transfer->left > 0;
    return message;
}

bool transfer_inline(gputask_client *client, struct transfer *transfer)
{
    ProtobufCBinaryData data = {transfer->left, transfer->data};
    const struct part *part = NULL;

    if (!is_upload(transfer) && !(part = part_create(client, transfer, data.len)))
        return false;

    if (kind_of(transfer) == COPY_BOOLS) {
        _Static_assert(sizeof client->scratch->values >= WIRE_MAX_INLINE, "the bools fit");
        data.data = client->scratch->values;
        bools_copy(data.data, transfer->data, data.len);
    }

    Wire__Transfer message = cut(transfer, data.len);
    if (part)
        message.id = part->handle;
    else
        message.data = data;
    return request(client, transfer->type, &message.base);
}

static void mark_slots(struct staging *staging, const struct part *part, uint64_t owner)
{
    for (size_t i = 0; i < howmany(part->size, SLOT_SIZE); i++)
        staging->slots[part->slot + i] = owner;
}

/* Readies the memory that a download is about to fill, while the device is copying. Each thread
 * takes whole huge pages, which threads that copy one part together would all fault in at once. */
static void populate_ahead(struct transfer *transfer)
{
    if (is_upload(transfer) || transfer->size < MIN_POPULATED ||
        transfer->populated >= transfer->size - transfer->left)
        return;

    size_t size = MIN(transfer->size - transfer->populated, POPULATE_SIZE);
    copier_populate(transfer->data + transfer->populated, size);
    transfer->populated += size;
}

static bool send_part(gputask_client *client, struct transfer *transfer)
{
    struct staging *staging = client->staging;
    size_t wanted = next_part_size(transfer), first = 0, size = 0;

    while (first < staging->slot_count && staging->slots[first])
        first++;
    for (size_t i = first; i < staging->slot_count && !staging->slots[i] && size < wanted; i++)
        size = MIN(size + SLOT_SIZE, wanted);
    if (size == 0)
        return false;

    struct part *part = part_create(client, transfer, size);
    if (!part) {
        transfer->dropped = client->error.status;
        return true;
    }
    part->staged = true;
    part->slot = first;
    mark_slots(staging, part, part->handle);
    if (is_upload(transfer))
        copier_copy(staging->memory + first * SLOT_SIZE, next_byte(transfer), size, part->kind);

    Wire__Transfer message = cut(transfer, size);
    message.id = part->handle;
    message.staged = true;
    message.staging_offset = first * SLOT_SIZE;
    if (!notice(client, transfer->type, &message.base))
        return false;
    populate_ahead(transfer);
    return true;
}

const char *transfer_drop_reason(gputask_status dropped)
{
    switch (dropped) {
    case GPUTASK_NO_MEMORY:
        return "there is no host memory to stage it";
    case GPUTASK_LIMIT:
        return "too many transfers are unfinished";
    case GPUTASK_DEADLOCK:
        return "it waited for a buffer that is acquired";
    case GPUTASK_INTERRUPTED:
        return "a signal interrupted it";
    default:
        return "it was cancelled";
    }
}

static bool refuse_rest(gputask_client *client, struct transfer *transfer)
{
    Wire__Refuse message = WIRE__REFUSE__INIT;
    struct error cause;

    error_set(&cause, transfer->dropped, "%s: %s", is_upload(transfer) ? "upload" : "download",
              transfer_drop_reason(transfer->dropped));
    message.status = cause.status;
    message.message = cause.text;
    message.n_spoils = is_upload(transfer);
    message.spoils = &transfer->buffer;
    transfer->left = 0;
    if (transfer->outcome)
        *transfer->outcome = transfer->dropped;
    return request_ahead(client, WIRE__REQUEST__REQUEST_REFUSE, &message.base);
}

bool staging_is_ready(const gputask_client *client)
{
    return client->staging && client->staging->state == STAGING_READY;
}

/* Sends one request for the staged transfer at the head of the backlog, or returns false if that
 * has to wait for a reply. */
static bool transfer_advance(gputask_client *client, struct transfer *transfer)
{
    if (client->staging && client->staging->state == STAGING_DENIED) {
        /* The next transfer asks again. */
        free(client->staging);
        client->staging = NULL;
        transfer->dropped = GPUTASK_NO_MEMORY;
    }
    if (transfer->dropped != GPUTASK_OK)
        return refuse_rest(client, transfer);
    if (client->staging)
        return staging_is_ready(client) && send_part(client, transfer);

    client->staging = calloc(1, sizeof *client->staging);
    if (client->staging)
        return request_ahead(client, WIRE__REQUEST__REQUEST_STAGING, NULL);
    transfer->dropped = GPUTASK_NO_MEMORY;
    return true;
}

bool requests_send(gputask_client *client)
{
    struct transfer *transfer;

    while ((transfer = backlog_next_transfer(client)) && transfer_advance(client, transfer))
        if (transfer->left == 0)
            backlog_pop(client);
    if (!client_usable(client))
        return false;
    requests_flush(client);
    return true;
}

uint64_t staging_area(const gputask_client *client)
{
    return staging_is_ready(client) ? client->staging->area : 0;
}

bool on_staging(gputask_client *client, const Wire__Staging *message)
{
    struct staging *staging = client->staging;

    if (!staging || staging->state != STAGING_ASKED)
        return client_protocol_error(client, "staging memory that was not asked for");
    if (message->size == 0) {
        staging->state = STAGING_DENIED;
        return true;
    }
    if (message->size < SLOT_SIZE)
        return client_protocol_error(client, "too little staging memory");

    staging->memory = area_locate(client, message->area, message->offset, message->size, true);
    if (!staging->memory)
        return false;
    staging->state = STAGING_READY;
    staging->area = message->area;
    staging->slot_count = MIN(message->size / SLOT_SIZE, MAX_SLOTS);
    return true;
}

bool on_transferred(gputask_client *client, const Wire__Transferred *message)
{
    struct part *part = table_find(&client->parts, message->id);

    if (!part)
        return client_protocol_error(client, "the end of an unknown transfer");
    if (part->destination && !message->failed) {
        if (part->staged)
            copier_copy(part->destination, client->staging->memory + part->slot * SLOT_SIZE,
                        part->size, part->kind);
        else if (message->data.len != part->size)
            return client_protocol_error(client, "a download of the wrong size");
        else if (part->size > 0)
            memcpy(part->destination, message->data.data, part->size);
    }
    if (part->staged) {
        mark_slots(client->staging, part, 0);
        client->parts_ended++;
    }
    part->batch->parts--;
    part->batch->lost_part |= message->failed;
    table_remove(&client->parts, part);
    return true;
}
