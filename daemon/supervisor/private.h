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

struct private_start {
    int log;  /* The file "log" beside the socket. */
    int done; /* The original process exits once this is written to. */
};

/* Forks, before the daemon starts any child of its own. Only the new process returns. The original
 * waits for private_detach(), or else for the new one's exit status. */
bool private_fork(const struct endpoint *endpoint, struct private_start *start,
                  struct error *error);
/* Lets the original process exit, and sends the output to the log. */
bool private_detach(const struct private_start *start, struct error *error);

#endif
