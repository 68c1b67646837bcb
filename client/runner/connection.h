/* Connects to the daemon on behalf of a verb. */
#ifndef RUNNER_CONNECTION_H
#define RUNNER_CONNECTION_H

#include "client/job/failure.h"

/* `*client` is to be disconnected on failure too. */
bool connection_open(const gputask_options *options, gputask_client **client,
                     struct failure *failure);
/* Whether --socket or GPUTASK_SOCKET chooses the daemon. */
bool connection_has_socket(const char *socket);
/* Whether the flags allow a job with named buffers. */
bool connection_allows_named(const gputask_options *options, struct failure *failure);

#endif
