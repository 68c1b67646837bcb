/* Finds or starts the daemon, and opens a connection to it. */
#ifndef LIB_DIAL_H
#define LIB_DIAL_H

#include "common/error.h"
#include "proto/channel.h"
#include "proto/session.pb-c.h"

/* `socket` may be NULL. Retries until a deadline. On success `channel` is open, takes descriptors,
 * and holds the whole first reply, not yet taken: WELCOME, or the STATUS or QUEUE that was asked
 * for. A GOODBYE becomes the error. */
bool dial(const char *socket, const Wire__Hello *hello, struct channel *channel,
          struct error *error);

#endif
