/* Reads the worker's replies and acts on them. Nothing here blocks, and every reply is checked
 * before it is used. */
#ifndef LIB_REPLIES_H
#define LIB_REPLIES_H

#include "client/lib/client.h"

/* Reads the mailbox or the socket once, acts on what came, and sends what that allows. False if
 * nothing came, or if the client has ended. */
bool replies_receive(gputask_client *client);
/* Stops watching the mailbox, and acts on what is left in it. */
void replies_leave_mailbox(gputask_client *client);
/* Acts on the replies that have been read. */
bool replies_handle(gputask_client *client);

/* What one wait has told the worker, and whether the worker found a deadlock. */
struct deadlock {
    Wire__Waiting reported;
    bool found;
};

/* Each is in an on_*.c file. */
bool on_done(gputask_client *client, const Wire__Done *message);
bool on_answer(gputask_client *client, Wire__Reply type, const void *message);
bool on_snapshot(gputask_client *client, const Wire__Snapshot *message);
bool on_span(gputask_client *client, const Wire__Span *message);
bool on_output(gputask_client *client, const Wire__Output *message);

#endif
