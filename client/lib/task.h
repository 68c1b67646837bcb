/* Ends a call that adds to the batch.
 *
 * When such a call fails, the library also tells the worker, with a refusal. That fails the
 * batch and spoils the buffers that the call was to write. So a program that checks only the end
 * of its batch still sees the error, and never reads a result that was not computed. */
#ifndef LIB_TASK_H
#define LIB_TASK_H

#include "client/lib/wait.h"

static inline bool is_recording(const gputask_client *client)
{
    return client->loop_depth > 0 || client->recording;
}

/* Fails inside a loop or a plan. */
bool outside_recording(gputask_client *client);

/* These send a refusal, put `what` in front of the client's error, and return its status. They
 * send nothing if the client is NULL or has ended, or for GPUTASK_AGAIN. */
gputask_status refuse(gputask_client *client, const char *what) __attribute__((cold));
/* The message names the task's label, if it has one. The handles in `written` may be invalid. */
gputask_status refuse_task(gputask_client *client, const char *what, const uint64_t *written,
                           size_t count) __attribute__((cold));
gputask_status refuse_task_with(gputask_client *client, const char *what, const gputask_arg *args,
                                size_t count) __attribute__((cold));

/* For a call that is not a task. */
static inline gputask_status end_call(gputask_client *client, bool succeeded, const char *what)
{
    return succeeded ? GPUTASK_OK : refuse(client, what);
}

static inline gputask_status task_added(gputask_client *client)
{
    client->label[0] = '\0';
    return GPUTASK_OK;
}

/* For a task that writes one buffer at most. */
static inline gputask_status end_task_call(gputask_client *client, bool succeeded, const char *what,
                                           gputask_buffer written)
{
    return succeeded ? task_added(client) : refuse_task(client, what, &written.id, 1);
}

/* Says which argument the client's error is about. Returns false. */
bool blame_argument(gputask_client *client, size_t index, const char *name) __attribute__((cold));

#endif
