/* The connection to a worker: its start, and the move from a job's worker to the shared one.
 *
 * A program under `gputask exec` starts in its job's own worker, because the daemon cannot know
 * whether it will use named buffers. Only the user's shared worker has those. So the library keeps
 * a copy of the requests that only define things, such as buffers and modules. If the program asks
 * for a named buffer while it has sent nothing else, it connects again and repeats them. */
#ifndef LIB_SESSION_H
#define LIB_SESSION_H

#include "client/lib/client.h"

/* Connects and returns the daemon's first reply, which lives in the arena. */
void *greet(const gputask_options *options, bool status_only, struct channel *channel,
            struct arena *arena, struct error *error);
bool session_open(gputask_client *client, const gputask_options *options);
/* Moves the client to the shared worker, if it is in its job's. The call must have begun with
 * NEED_CREDIT, which holds again afterwards. */
bool session_reach_named(gputask_client *client);

#endif
