/* A way for a few frames to reach a receiver that is spinning, with no system call on either side.
 *
 * The bytes are part of the socket's stream, and say where in it they belong, so the receiver takes
 * them only after all earlier ones. The sender *offers* them and goes on, and may add to an offer
 * that has not been taken. Before it uses the socket again, it withdraws the offer. Taking and
 * withdrawing both swap `offer` for 0, so only one can succeed.
 *
 * No offer is left behind. The sender looks at `watched` after it has made one, and the receiver
 * collects after it has cleared `watched`, and after each read of its socket.
 *
 * The other side can change all of this at any moment, which must harm only its own connection. */
#ifndef PROTO_MAILBOX_H
#define PROTO_MAILBOX_H

#include <stdalign.h>
#include <stdatomic.h>

#include "proto/channel.h"

enum { MAILBOX_SIZE = WIRE_MAX_INLINE + (8 << 10), MAILBOX_SIZE_BITS = 16 };

struct mailbox {
    alignas(64) _Atomic uint32_t watched; /* The receiver is spinning. */
    /* The stream's position where `bytes` begin, and below that MAILBOX_SIZE_BITS of their number.
     */
    alignas(64) _Atomic uint64_t offer;
    _Atomic uint64_t socket_end; /* The position after the last byte sent through the socket. */
    unsigned char bytes[MAILBOX_SIZE];
};

/* Gives its memory back to the system. Nothing may be on offer, or be offered with success. */
void mailbox_trim(struct mailbox *mailbox);

/* ---- The sender. Its channel must not be given to channel_send(). ---- */

/* Offers all that the channel has, if the receiver is watching. Returns whether it has. */
bool mailbox_post(struct mailbox *mailbox, struct channel *channel);
/* Like channel_send(), through the mailbox if that is possible. */
enum channel_result mailbox_send(struct mailbox *mailbox, struct channel *channel);
/* Drops from the channel the bytes that have been taken. */
void mailbox_settle(struct mailbox *mailbox, struct channel *channel);

/* ---- The receiver ---- */

/* Like channel_receive(), from the mailbox or else the socket. */
enum channel_result mailbox_receive(struct mailbox *mailbox, struct channel *channel, size_t most);
/* The same from the mailbox alone, which takes no system call. */
enum channel_result mailbox_collect(struct mailbox *mailbox, struct channel *channel);

static inline bool mailbox_has_offer(const struct mailbox *mailbox)
{
    return atomic_load(&mailbox->offer) != 0;
}

static inline bool mailbox_socket_has_news(const struct mailbox *mailbox,
                                           const struct channel *channel)
{
    return atomic_load(&mailbox->socket_end) > channel->arrived;
}

#endif
