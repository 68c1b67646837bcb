#include "client/python/native/connection.h"

#include "client/python/native/batch.h"

/* Otherwise the library would write to freed memory, so a failure here closes the connection. */
bool connection_add_pending(struct connection *self, struct batch *batch)
{
    PyObject *key = PyLong_FromUnsignedLongLong(batch->ticket.id);
    bool added = key && PyDict_SetItem(self->pending, key, &batch->base) == 0;

    Py_XDECREF(key);
    if (added)
        return true;
    gputask_disconnect(self->client);
    self->client = NULL;
    return false;
}

static PyObject *add_pending(struct connection *self, struct batch *batch)
{
    return connection_add_pending(self, batch) ? Py_NewRef(Py_None) : NULL;
}

bool connection_complete(struct connection *self, gputask_ticket ticket, gputask_status status)
{
    PyObject *outcome = from_status(status, status ? gputask_error(self->client) : "");
    PyObject *key = outcome ? PyLong_FromUnsignedLongLong(ticket.id) : NULL;
    struct batch *batch = key ? (struct batch *)PyObject_GetItem(self->pending, key) : NULL;
    bool listed = false;

    if (batch) {
        batch->outcome = Py_NewRef(outcome);
        listed = PyDict_DelItem(self->pending, key) == 0 &&
                 PyList_Append(self->completed, &batch->base) == 0;
        Py_CLEAR(batch->downloads);
        Py_DECREF(&batch->base);
    }
    Py_XDECREF(key);
    Py_XDECREF(outcome);
    return listed;
}

static PyObject *complete(struct connection *self, gputask_ticket ticket, gputask_status status)
{
    return connection_complete(self, ticket, status) ? Py_NewRef(Py_True) : NULL;
}

PyObject *do_submit(struct connection *self, PyObject *args)
{
    struct batch *batch;

    if (!PyArg_ParseTuple(args, "O!", batch_type, &batch))
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_submit(unlocked.client, &batch->ticket);
    connection_restore_gil(self, unlocked);
    /* If the batch has a ticket, a failure is reported through that. */
    if (!batch->ticket.id)
        return none_if(self, status);
    trail_clear(&self->trail);
    batch->downloads = self->downloads;
    self->downloads = NULL;
    return add_pending(self, batch);
}

PyObject *do_acquire(struct connection *self, PyObject *args)
{
    struct batch *batch;
    gputask_buffer buffer;
    int mode, on_device;

    if (!PyArg_ParseTuple(args, "O!O&ip", batch_type, &batch, to_u64, &buffer.id, &mode,
                          &on_device))
        return NULL;
    gputask_client *client = client_of(self);
    gputask_status status =
        on_device
            ? gputask_acquire_device_begin(client, buffer, mode, &batch->export, &batch->ticket)
            : gputask_acquire_begin(client, buffer, mode, &batch->data, &batch->ticket);
    return succeeded(self, status) ? add_pending(self, batch) : NULL;
}

PyObject *do_release(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &buffer.id))
        return NULL;
    return none_if(self, gputask_release(client_of(self), buffer));
}

/* Returns whether the batch has completed. */
PyObject *do_wait(struct connection *self, PyObject *args)
{
    struct batch *batch;
    int timeout_ms, sliced;

    if (!PyArg_ParseTuple(args, "O!ip", batch_type, &batch, &timeout_ms, &sliced))
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_waits_sliced(unlocked.client, sliced);
    gputask_status status = gputask_wait(unlocked.client, batch->ticket, timeout_ms);
    connection_restore_gil(self, unlocked);

    if (is_not_yet(status))
        Py_RETURN_FALSE;
    if ((sliced && status == GPUTASK_DEADLOCK) || !self->client)
        return none_if(self, status);
    return complete(self, batch->ticket, status);
}

/* Returns whether a batch has completed. */
PyObject *do_poll(struct connection *self, PyObject *Py_UNUSED(args))
{
    gputask_ticket ticket;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_poll(unlocked.client, &ticket);

    connection_restore_gil(self, unlocked);
    return ticket.id ? complete(self, ticket, status) : Py_NewRef(Py_False);
}

PyObject *connection_flush(struct connection *self, int timeout_ms, bool sliced)
{
    struct unlocked unlocked = connection_release_gil(self);
    gputask_waits_sliced(unlocked.client, sliced);
    gputask_status status = gputask_flush(unlocked.client, timeout_ms);
    connection_restore_gil(self, unlocked);

    if (is_not_yet(status))
        Py_RETURN_FALSE;
    if (!succeeded(self, status) || PyList_SetSlice(self->uploads, 0, PY_SSIZE_T_MAX, NULL) < 0)
        return NULL;
    Py_RETURN_TRUE;
}

PyObject *do_flush(struct connection *self, PyObject *args)
{
    int timeout_ms, sliced;

    if (!PyArg_ParseTuple(args, "ip", &timeout_ms, &sliced))
        return NULL;
    return connection_flush(self, timeout_ms, sliced);
}

PyObject *do_cancel(struct connection *self, PyObject *args)
{
    struct batch *batch;

    if (!PyArg_ParseTuple(args, "O!", batch_type, &batch))
        return NULL;
    return none_if(self, gputask_cancel(client_of(self), batch->ticket));
}

PyObject *do_cancel_all(struct connection *self, PyObject *Py_UNUSED(args))
{
    return none_if(self, gputask_cancel_all(client_of(self)));
}
