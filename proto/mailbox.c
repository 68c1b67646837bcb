#include "proto/mailbox.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t offer_of(uint64_t position, size_t size)
{
    return position << MAILBOX_SIZE_BITS | size;
}

void mailbox_trim(struct mailbox *mailbox)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)mailbox->bytes % page;

    if (lead + page <= MAILBOX_SIZE)
        madvise(mailbox->bytes + lead, (MAILBOX_SIZE - lead) / page * page, MADV_REMOVE);
}

static void drop_taken(struct channel *channel)
{
    channel->sent += channel->offered;
    channel->out.start += channel->offered;
    channel->offered = 0;
    if (channel_unsent(channel) == 0)
        channel->out.start = channel->out.end = 0;
}

void mailbox_settle(struct mailbox *mailbox, struct channel *channel)
{
    if (channel->offered && !mailbox_has_offer(mailbox))
        drop_taken(channel);
}

static void withdraw(struct mailbox *mailbox, struct channel *channel)
{
    if (channel->offered && atomic_exchange(&mailbox->offer, 0) == 0)
        drop_taken(channel);
    channel->offered = 0;
}

/* Adds the channel's new bytes to its offer. False if the offer was taken before that. */
static bool extend(struct mailbox *mailbox, struct channel *channel)
{
    size_t size = channel_unsent(channel), offered = channel->offered;
    uint64_t before = offer_of(channel->sent, offered), after = offer_of(channel->sent, size);

    memcpy(mailbox->bytes + offered, channel->out.data + channel->out.start + offered,
           size - offered);
    if (offered == 0)
        atomic_store(&mailbox->offer, after);
    else if (!atomic_compare_exchange_strong(&mailbox->offer, &before, after))
        return false;
    channel->offered = size;
    return true;
}

bool mailbox_post(struct mailbox *mailbox, struct channel *channel)
{
    if (channel_unsent(channel) == channel->offered)
        return true;
    mailbox_settle(mailbox, channel);
    if (channel_unsent(channel) > MAILBOX_SIZE || channel->descriptors_out_count > 0 ||
        !atomic_load(&mailbox->watched))
        return false;
    if (!extend(mailbox, channel)) {
        drop_taken(channel);
        extend(mailbox, channel);
    }
    if (atomic_load(&mailbox->watched))
        return true;
    withdraw(mailbox, channel);
    return false;
}

enum channel_result mailbox_send(struct mailbox *mailbox, struct channel *channel)
{
    if (mailbox_post(mailbox, channel))
        return CHANNEL_OK;
    withdraw(mailbox, channel);

    uint64_t before = channel->sent;
    enum channel_result result = channel_send(channel);
    if (channel->sent != before)
        atomic_store(&mailbox->socket_end, channel->sent);
    return result;
}

enum channel_result mailbox_collect(struct mailbox *mailbox, struct channel *channel)
{
    uint64_t offer = atomic_load(&mailbox->offer);
    size_t size = offer % (1 << MAILBOX_SIZE_BITS);

    if (size == 0 || size > MAILBOX_SIZE || offer != offer_of(channel->arrived, size))
        return CHANNEL_AGAIN;
    if (!channel_reserve(channel, size))
        return CHANNEL_ERROR;
    /* Copied first: once the swap is made, the sender may write again. */
    memcpy(channel->in.data + channel->in.end, mailbox->bytes, size);
    if (!atomic_compare_exchange_strong(&mailbox->offer, &offer, 0))
        return CHANNEL_AGAIN;
    channel->in.end += size;
    channel->arrived += size;
    return CHANNEL_OK;
}

enum channel_result mailbox_receive(struct mailbox *mailbox, struct channel *channel, size_t most)
{
    enum channel_result result = mailbox_collect(mailbox, channel);

    if (result != CHANNEL_AGAIN)
        return result;
    result = channel_receive(channel, most);
    if (result == CHANNEL_ERROR)
        return result;

    enum channel_result collected = mailbox_collect(mailbox, channel);
    return collected == CHANNEL_AGAIN ? result : collected;
}
