/* What the client's kernels print. */
#ifndef LIB_OUTPUT_H
#define LIB_OUTPUT_H

#include "client/lib/client.h"

bool on_output(gputask_client *client, const Wire__Output *message);

#endif
