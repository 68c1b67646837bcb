/* Acquiring a buffer, which gives the program direct access to its memory. An acquisition is a
 * batch of its own, and the reply that completes it says where the data is. */
#ifndef LIB_ACQUIRE_H
#define LIB_ACQUIRE_H

#include "client/lib/batch.h"

bool acquisition_release(gputask_client *client, struct buffer *buffer);
/* Waits for the writes to a named buffer that is not empty. Fails if they have spoiled it. */
bool await_writes(gputask_client *client, struct buffer *buffer);
/* gputask_acquire() for reading, within another call: only a signal without SA_RESTART ends it. */
bool acquire_to_read(gputask_client *client, struct buffer *buffer, void **data);

#endif
