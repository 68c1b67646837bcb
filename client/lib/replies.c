#include "client/lib/replies.h"

#include <errno.h>

#include "client/lib/area.h"
#include "client/lib/requests.h"
#include "client/lib/staging.h"
#include "common/util.h"

enum { MAX_READ = 256 << 10 };

static const ProtobufCMessageDescriptor *const descriptors[] = {
    [WIRE__REPLY__REPLY_GOODBYE] = &wire__answer__descriptor,
    [WIRE__REPLY__REPLY_CREDIT] = &wire__credit__descriptor,
    [WIRE__REPLY__REPLY_DONE] = &wire__done__descriptor,
    [WIRE__REPLY__REPLY_TRANSFERRED] = &wire__transferred__descriptor,
    [WIRE__REPLY__REPLY_AREA] = &wire__area__descriptor,
    [WIRE__REPLY__REPLY_AREA_GONE] = &wire__id__descriptor,
    [WIRE__REPLY__REPLY_STAGING] = &wire__staging__descriptor,
    [WIRE__REPLY__REPLY_SNAPSHOT] = &wire__snapshot__descriptor,
    [WIRE__REPLY__REPLY_DEADLOCK] = &wire__deadlock__descriptor,
    [WIRE__REPLY__REPLY_STATS] = &wire__stats__descriptor,
    [WIRE__REPLY__REPLY_NAMED] = &wire__named__descriptor,
    [WIRE__REPLY__REPLY_ANSWER] = &wire__answer__descriptor,
    [WIRE__REPLY__REPLY_SPAN] = &wire__span__descriptor,
    [WIRE__REPLY__REPLY_OUTPUT] = &wire__output__descriptor,
};

static bool on_goodbye(gputask_client *client, const Wire__Answer *message)
{
    return reply_check_failure(client, message->status) &&
           client_end(client, reply_status(message->status), "%s", message->message);
}

static bool on_credit(gputask_client *client, const Wire__Credit *message)
{
    client->credit = MAX(client->credit, message->limit);
    return true;
}

static bool on_deadlock(gputask_client *client, const Wire__Deadlock *message)
{
    struct deadlock *deadlock = client->deadlock;

    if (!deadlock || message->serial != deadlock->reported.serial)
        return true;
    deadlock->found = true;
    error_set(&client->error, GPUTASK_DEADLOCK, "%s", message->message);
    return true;
}

static bool dispatch(gputask_client *client, Wire__Reply type, const void *message)
{
    switch (type) {
    case WIRE__REPLY__REPLY_GOODBYE:
        return on_goodbye(client, message);
    case WIRE__REPLY__REPLY_CREDIT:
        return on_credit(client, message);
    case WIRE__REPLY__REPLY_DONE:
        return on_done(client, message);
    case WIRE__REPLY__REPLY_TRANSFERRED:
        /* Refill the staging slots that it freed before the next part is copied out. */
        return on_transferred(client, message) &&
               (backlog_is_empty(client) || requests_send(client));
    case WIRE__REPLY__REPLY_AREA:
        return on_area(client, message);
    case WIRE__REPLY__REPLY_AREA_GONE:
        return on_area_gone(client, message, staging_area(client));
    case WIRE__REPLY__REPLY_STAGING:
        return on_staging(client, message);
    case WIRE__REPLY__REPLY_SNAPSHOT:
        return on_snapshot(client, message);
    case WIRE__REPLY__REPLY_SPAN:
        return on_span(client, message);
    case WIRE__REPLY__REPLY_OUTPUT:
        return on_output(client, message);
    case WIRE__REPLY__REPLY_DEADLOCK:
        return on_deadlock(client, message);
    default:
        return on_answer(client, type, message);
    }
}

bool replies_handle(gputask_client *client)
{
    struct frame_header header;

    while (channel_peek(&client->channel, &header)) {
        if (header.type >= COUNT_OF(descriptors) || !descriptors[header.type] ||
            header.size > WIRE_MAX_FRAME)
            return client_protocol_error(client, "a reply of an unknown type or size");

        const unsigned char *payload = channel_take(&client->channel, &header);
        if (!payload)
            break;
        const void *message =
            arena_unpack(&client->arena, descriptors[header.type], payload, header.size);
        if (!message && client->arena.starved)
            return client_end(client, GPUTASK_NO_MEMORY, "this process is out of memory");
        if (!message)
            return client_protocol_error(client, "a malformed reply");
        if (!dispatch(client, header.type, message))
            return false;
    }
    /* Only a module grows the channel this much, so give that memory back. */
    if (client->channel.out.capacity > WIRE_MAX_FRAME)
        channel_shrink(&client->channel);
    return true;
}

static bool end_without_goodbye(gputask_client *client)
{
    const struct shared_page *page = client->page;
    uint32_t status = atomic_load(&page->goodbye_status);

    if (status == GPUTASK_OK)
        return client_end(client, GPUTASK_LOST,
                          "the connection was closed: the worker or the daemon has died");
    return reply_check_failure(client, status) &&
           client_end(client, reply_status(status), "%.*s", (int)sizeof page->goodbye_text,
                      page->goodbye_text);
}

static bool end_for_errno(gputask_client *client, int number)
{
    if (number == EPIPE || number == ECONNRESET)
        return end_without_goodbye(client);
    if (number == EPROTO)
        return client_end(client, GPUTASK_LOST,
                          "cannot receive shared memory: this process may be out of descriptors");
    return client_end(client, number == ENOMEM ? GPUTASK_NO_MEMORY : GPUTASK_LOST,
                      "the connection has failed: %s", strerror(number));
}

bool replies_receive(gputask_client *client)
{
    if (!client_usable(client))
        return false;

    switch (mailbox_receive(&client->page->replies, &client->channel, MAX_READ)) {
    case CHANNEL_OK:
        return replies_handle(client) && requests_send(client);
    case CHANNEL_AGAIN:
        if (client->send_errno)
            return end_for_errno(client, client->send_errno);
        requests_send(client);
        return false;
    case CHANNEL_CLOSED:
        return end_for_errno(client, EPIPE);
    default:
        return end_for_errno(client, errno);
    }
}

void replies_leave_mailbox(gputask_client *client)
{
    if (client->state == CLIENT_FORKED || !client->watches_mailbox)
        return;
    client->watches_mailbox = false;
    atomic_store(&client->page->replies.watched, false);
    if (mailbox_has_offer(&client->page->replies))
        replies_receive(client);
}
