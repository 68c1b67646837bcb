/* The staging memory is divided into slots. A part takes the first run of free slots, however
 * short, so a part that waits for an acquired buffer blocks no other. Each part is sent as soon
 * as it is filled, so the device copies one part while the client copies the next. */
#include "client/lib/staging.h"

#include <stdlib.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "client/lib/area.h"
#include "client/lib/batch.h"
#include "client/lib/requests.h"
#include "common/types.h"
#include "common/util.h"

enum {
    SLOT_SIZE = 64 << 10,
    MAX_SLOTS = 1024,
    MAX_PART_SIZE = 2 << 20,
    CACHE_LINE = 64,
    PAGE = 4096,
    STRIPE = 4 * PAGE,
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
    bool staged, streaming;
    size_t slot;
};

#ifdef __SSE2__
/* The processor prefetches only within a page, so one core copies faster if it works on several
 * pages at once. */
static void stream_stripe(unsigned char *to, const unsigned char *from, const unsigned char *next)
{
    enum { RUN = 2 * CACHE_LINE };

    for (size_t run = 0; run < PAGE; run += RUN) {
        for (size_t at = run; at < STRIPE; at += PAGE) {
            __builtin_prefetch(next + at, 0, 2);
            __builtin_prefetch(next + at + CACHE_LINE, 0, 2);
#pragma GCC unroll 8
            for (size_t i = 0; i < RUN; i += sizeof(__m128i))
                _mm_stream_si128((void *)(to + at + i),
                                 _mm_loadu_si128((const void *)(from + at + i)));
        }
    }
}
#endif

/* memcpy() sees only one part of a large transfer, and so would write through the cache.
 * Bypassing the cache is about twice as fast. */
static void copy_part(unsigned char *to, const unsigned char *from, size_t size, bool streaming)
{
    size_t done = 0;

#ifdef __SSE2__
    if (streaming) {
        done = MIN(size, -(uintptr_t)to % CACHE_LINE);
        memcpy(to, from, done);
        for (; size - done >= STRIPE; done += STRIPE)
            stream_stripe(to + done, from + done, from + MIN(done + STRIPE, size - STRIPE));
        _mm_sfence();
    }
#else
    (void)streaming;
#endif
    memcpy(to + done, from + done, size - done);
}

static bool is_upload(const struct transfer *transfer)
{
    return transfer->type == WIRE__REQUEST__REQUEST_UPLOAD;
}

static struct part *part_create(gputask_client *client, const struct transfer *transfer,
                                size_t size)
{
    struct part *part = table_add(&client->parts, sizeof *part, &client->error);

    if (part) {
        part->batch = transfer->batch;
        part->batch->parts++;
        part->destination = is_upload(transfer) ? NULL : transfer->data;
        part->size = size;
        part->streaming = transfer->streaming;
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
    if (message.more)
        transfer->data += size;
    return message;
}

bool transfer_inline(gputask_client *client, struct transfer *transfer)
{
    ProtobufCBinaryData data = {transfer->left, transfer->data};
    const struct part *part = NULL;

    if (!is_upload(transfer) && !(part = part_create(client, transfer, data.len)))
        return false;

    if (is_upload(transfer) && transfer->of_bools) {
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

/* A long download has only two parts outstanding, so that each is still in the cache when it is
 * copied out. Its last parts are sent without delay, because later requests wait for them. */
static bool is_far_enough_ahead(const gputask_client *client, const struct transfer *transfer)
{
    return !is_upload(transfer) && transfer->left > client->staging->slot_count * SLOT_SIZE &&
           table_find(&client->parts, transfer->last_parts[0]);
}

static bool send_part(gputask_client *client, struct transfer *transfer)
{
    struct staging *staging = client->staging;
    size_t wanted = MIN(transfer->left, MAX_PART_SIZE), first = 0, size = 0;

    while (first < staging->slot_count && staging->slots[first])
        first++;
    for (size_t i = first; i < staging->slot_count && !staging->slots[i] && size < wanted; i++)
        size = MIN(size + SLOT_SIZE, wanted);
    if (size == 0 || is_far_enough_ahead(client, transfer))
        return false;

    struct part *part = part_create(client, transfer, size);
    if (!part) {
        transfer->dropped = client->error.status;
        return true;
    }
    part->staged = true;
    part->slot = first;
    transfer->last_parts[0] = transfer->last_parts[1];
    transfer->last_parts[1] = part->handle;
    mark_slots(staging, part, part->handle);
    if (is_upload(transfer) && transfer->of_bools)
        bools_copy(staging->memory + first * SLOT_SIZE, transfer->data, size);
    else if (is_upload(transfer))
        copy_part(staging->memory + first * SLOT_SIZE, transfer->data, size, part->streaming);

    Wire__Transfer message = cut(transfer, size);
    message.id = part->handle;
    message.staged = true;
    message.staging_offset = first * SLOT_SIZE;
    return notice(client, transfer->type, &message.base);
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
            copy_part(part->destination, client->staging->memory + part->slot * SLOT_SIZE,
                      part->size, part->streaming);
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
