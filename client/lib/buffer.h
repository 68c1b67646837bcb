/* The library's record of each buffer. */
#ifndef LIB_BUFFER_H
#define LIB_BUFFER_H

#include "client/lib/client.h"
#include "client/lib/plan.h"

struct buffer {
    uint64_t handle;
    bool named;
    enum { NOT_ACQUIRED, ACQUIRING, ACQUIRED } acquisition;
    bool acquired_to_write;
    void *acquired_data;          /* Unless it is empty, or acquired on the device. */
    uint64_t used_by, written_by; /* The last plans that recorded a use, and a write. */
    uint64_t made_in;             /* The outermost loop or plan whose body made it, from 1. */
    gputask_layout layout;
};

/* Notes that the plan that is being recorded uses the buffer. */
bool plan_note_use(gputask_client *client, struct buffer *buffer, gputask_mode mode);

/* Looks up a buffer for a task that is being added, and notes the use. NULL if the handle is
 * bad. */
static inline struct buffer *buffer_use(gputask_client *client, gputask_buffer handle,
                                        gputask_mode mode)
{
    struct buffer *buffer = table_require(&client->buffers, handle.id, &client->error);

    if (!buffer)
        return NULL;
    client->touched_named |= buffer->named;
    return !client->recording || plan_note_use(client, buffer, mode) ? buffer : NULL;
}

/* The same, but NULL for a token too. */
struct buffer *buffer_use_data(gputask_client *client, gputask_buffer handle, gputask_mode mode);

static inline bool buffer_is_token(const struct buffer *buffer)
{
    return buffer->layout.type == GPUTASK_TOKEN;
}

static inline void clear_acquisition(gputask_client *client, struct buffer *buffer)
{
    buffer->acquisition = NOT_ACQUIRED;
    buffer->acquired_data = NULL;
    client->acquisitions--;
}

/* Makes a layout from the user's arguments, which it checks. */
bool buffer_layout_init(gputask_client *client, gputask_layout *layout, gputask_type type,
                        uint32_t rank, const uint64_t *shape);

/* Whether the body that is being recorded has made the buffer. */
bool buffer_is_temporary(const gputask_client *client, gputask_buffer handle);
/* An upload to a temporary buffer must be repeated on each pass. This makes a second buffer of
 * the same layout, which is uploaded to once and then copied from. */
bool buffer_add_source(gputask_client *client, gputask_buffer handle, gputask_buffer *source);
bool buffer_copy(gputask_client *client, gputask_buffer to, gputask_buffer from);
/* Destroys those sources when a loop or a plan has been recorded. The worker keeps them for as
 * long as it needs them. */
bool buffers_end_body(gputask_client *client);

/* A scalar argument's value, in the low bytes. */
bool scalar_bits(gputask_client *client, const gputask_arg *arg, uint64_t *bits);

#endif
