/* Keeps a forked child from holding its parent's connections open. */
#ifndef LIB_FORK_H
#define LIB_FORK_H

#include "client/lib/client.h"

bool fork_register(gputask_client *client);
/* Closes the client's descriptors too, so that no fork comes between the two. */
void fork_unregister(gputask_client *client);

#endif
