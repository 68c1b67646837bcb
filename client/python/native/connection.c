#include "client/python/native/connection.h"

PyTypeObject *connection_type;

static _Thread_local struct connection *current;

gputask_client *client_of(struct connection *self)
{
    current = self;
    self->was_used = true;
    return self->client;
}

struct connection *connection_current(void)
{
    return current;
}

struct unlocked connection_release_gil(struct connection *self)
{
    gputask_client *client = client_of(self);

    self->client = NULL;
    return (struct unlocked){client, PyEval_SaveThread()};
}

void connection_restore_gil(struct connection *self, struct unlocked unlocked)
{
    PyEval_RestoreThread(unlocked.thread);
    if (unlocked.client)
        self->client = unlocked.client;
}

bool succeeded(const struct connection *self, gputask_status status)
{
    if (status == GPUTASK_OK)
        return true;
    if (self->client)
        raise_status(status, gputask_error(self->client));
    else if (self->ending)
        raise_outcome(self->ending);
    else
        raise_error("InvalidError", "the client is in the middle of another call");
    return false;
}

PyObject *none_if(const struct connection *self, gputask_status status)
{
    return succeeded(self, status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *handle_if(const struct connection *self, gputask_status status, const uint64_t *id)
{
    return succeeded(self, status) ? PyLong_FromUnsignedLongLong(*id) : NULL;
}
