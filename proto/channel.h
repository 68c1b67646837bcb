/* Frames and descriptors over a non-blocking Unix stream socket. It never waits: the owner polls.
 */
#ifndef PROTO_CHANNEL_H
#define PROTO_CHANNEL_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <string.h>

#include "proto/wire.h"

enum { CHANNEL_MAX_DESCRIPTORS = 64 };

/* The bytes from `start` to `end` are live. */
struct channel_bytes {
    unsigned char *data;
    size_t start, end, capacity;
};

struct channel_descriptor {
    int fd;
    uint64_t position; /* Outgoing: of the frame that it goes with, in all bytes ever queued. */
};

struct channel {
    int fd;
    bool takes_descriptors; /* If not, one that arrives is an error. */
    struct channel_bytes in, out;
    uint64_t sent, arrived; /* Bytes. */
    size_t offered; /* The first bytes of `out`, which are in a mailbox too: see mailbox.h. */
    struct channel_descriptor *descriptors_out;
    size_t descriptors_out_count;
    int descriptors_in[CHANNEL_MAX_DESCRIPTORS];
    size_t descriptors_in_count;
};

enum channel_result {
    CHANNEL_OK,
    CHANNEL_AGAIN,
    CHANNEL_CLOSED, /* By the peer. */
    CHANNEL_ERROR,  /* See errno: EPROTO for descriptors that were not wanted or were lost. */
};

/* Owns `fd` from here on. Allocates nothing until it is used. */
void channel_init(struct channel *channel, int fd, bool takes_descriptors);
/* Leaves `fd` at -1, and may be called again. */
void channel_close(struct channel *channel);
/* Gives back buffers that are empty. */
void channel_shrink(struct channel *channel);

/* Queue a frame; NULL is an empty message. They return its size with the header, or 0 for want of
 * memory. */
size_t channel_put(struct channel *channel, uint32_t type, const ProtobufCMessage *message);
/* Skips measuring the message, which the caller knows to pack into `bound` bytes. */
size_t channel_put_bounded(struct channel *channel, uint32_t type, const ProtobufCMessage *message,
                           size_t bound);
/* Sends a duplicate of `fd` with the frame. */
size_t channel_put_with(struct channel *channel, uint32_t type, const ProtobufCMessage *message,
                        int fd);
/* CHANNEL_OK once nothing is left. */
enum channel_result channel_send(struct channel *channel);

static inline size_t channel_unsent(const struct channel *channel)
{
    return channel->out.end - channel->out.start;
}

/* Makes room for `size` more bytes at the end of `in`. */
bool channel_reserve(struct channel *channel, size_t size);
/* Reads once, `most` bytes at most. Memory grows with what has arrived, not with what a header
 * claims. Payloads taken earlier are no longer valid. */
enum channel_result channel_receive(struct channel *channel, size_t most);

static inline size_t channel_untaken(const struct channel *channel)
{
    return channel->in.end - channel->in.start;
}

/* The next frame's header, once that much has arrived. The caller checks its size. */
static inline bool channel_peek(const struct channel *channel, struct frame_header *header)
{
    if (channel_untaken(channel) < sizeof *header)
        return false;
    memcpy(header, channel->in.data + channel->in.start, sizeof *header);
    return true;
}

static inline bool channel_has_payload(const struct channel *channel,
                                       const struct frame_header *header)
{
    return channel_untaken(channel) - sizeof *header >= header->size;
}

/* The payload of the frame that was peeked, or NULL until all of it has arrived. */
static inline const unsigned char *channel_take(struct channel *channel,
                                                const struct frame_header *header)
{
    if (!channel_has_payload(channel, header))
        return NULL;
    const unsigned char *payload = channel->in.data + channel->in.start + sizeof *header;
    channel->in.start += sizeof *header + header->size;
    return payload;
}

/* The oldest descriptor received, now the caller's, or -1. */
int channel_take_descriptor(struct channel *channel);

#endif
