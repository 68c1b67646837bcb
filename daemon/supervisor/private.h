/* What is special about a private daemon, which the library starts for one user.
 *
 * The library waits for the process that it has started to exit. That exits with 0 once a daemon
 * answers on the socket, whether its own child or one that another client has started. Otherwise it
 * writes the reason to standard error. */
#ifndef SUPERVISOR_PRIVATE_H
#define SUPERVISOR_PRIVATE_H

#include "daemon/supervisor/base/base.h"

/* Like endpoint_try_claim(), but waits for a daemon that is starting or exiting. Fails with
 * GPUTASK_EXISTS only if one answers. If that one turns out dead, the library starts another. */
bool private_claim(struct endpoint *endpoint, const char *path, struct error *error);
/* Makes the socket's folder again if it is gone, and keeps cleaners of /tmp out of it. */
bool private_keep_folder(struct endpoint *endpoint, struct error *error);
/* Call this before endpoint_release(). */
void private_release(struct endpoint *endpoint);
/* Forks. Only the child returns, with its output going to the file "log" beside the socket. */
bool private_detach(const struct endpoint *endpoint, struct error *error);

#endif
