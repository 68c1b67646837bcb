/* How a daemon that the library has started differs from one run by hand.
 *
 * The library waits for the process to exit. It does so with status 0 once a daemon answers on the
 * socket, which may be its own child or one that another client started, and otherwise with the
 * reason on standard error. */
#ifndef SUPERVISOR_PRIVATE_H
#define SUPERVISOR_PRIVATE_H

#include "daemon/supervisor/base/base.h"

/* Like endpoint_try_claim(), but outwaits a daemon that is starting or leaving. Fails with
 * GPUTASK_EXISTS only if one answers; if that is a dead one's socket, the library starts anew. */
bool private_claim(struct endpoint *endpoint, const char *path, struct error *error);
/* Makes the socket's folder again if it is gone, and keeps cleaners of /tmp out of it. */
bool private_keep_folder(struct endpoint *endpoint, struct error *error);
/* Comes before endpoint_release(). */
void private_release(struct endpoint *endpoint);
/* Returns in a child, which writes to the file "log" beside the socket. */
bool private_detach(const struct endpoint *endpoint, struct error *error);

#endif
