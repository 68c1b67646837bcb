#include "client/runner/connection.h"

#include <stdlib.h>

bool connection_open(const gputask_options *options, gputask_client **client,
                     struct failure *failure)
{
    gputask_status status = gputask_connect(options, client);

    if (succeeded(*client, status, failure))
        return true;
    /* Only the flags can be at fault so far. */
    if (status == GPUTASK_INVALID)
        failure->exit_status = EX_USAGE;
    return false;
}

bool connection_has_socket(const char *socket)
{
    if (!socket)
        socket = getenv("GPUTASK_SOCKET");
    return socket && *socket;
}

bool connection_allows_named(const gputask_options *options, struct failure *failure)
{
    return !(options->flags & GPUTASK_ISOLATED) ||
           fail(failure, EX_USAGE, "an --isolated job cannot use named buffers");
}
