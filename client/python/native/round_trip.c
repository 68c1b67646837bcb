/* Reads and syncs that succeed within a short wait, and so need no bookkeeping in Python.
 *
 * The library's open batch is submitted. If it succeeds in time, nobody needs to hear of it, and
 * the session's open Batch goes on to stand for the library's next one. Otherwise that Batch gets
 * the ticket, as if _session.py had submitted it. Both methods are called through add(). */
#include "client/python/native/session.h"

#include "client/python/native/batch.h"
#include "client/python/native/buffer.h"

enum { MAX_JOINED = 32 << 10 }; /* Bytes, which are cheap to read a second time. */

/* A batch that has been submitted here. Its ticket is 0 if it has not. */
struct submitted {
    gputask_ticket ticket;
    gputask_status status;
};

static bool has_succeeded(const struct submitted *batch)
{
    return batch->ticket.id && batch->status == GPUTASK_OK;
}

static gputask_status submit(gputask_client *client, struct submitted *batch)
{
    gputask_status status = gputask_submit(client, &batch->ticket);

    batch->status = GPUTASK_AGAIN;
    /* If the batch has a ticket, a failure is reported through that. */
    return batch->ticket.id ? GPUTASK_OK : status;
}

static void await(gputask_client *client, struct submitted *batch, int timeout_ms)
{
    if (!batch->ticket.id)
        return;
    gputask_waits_sliced(client, false);
    batch->status = gputask_wait(client, batch->ticket, timeout_ms);
}

/* The message of a failure is the client's error, so no other call may come between. */
static bool hand_over(struct connection *connection, const struct submitted *from, PyObject *to)
{
    struct batch *batch = (struct batch *)to;

    batch->ticket = from->ticket;
    return connection_add_pending(connection, batch) &&
           (is_not_yet(from->status) ||
            connection_complete(connection, from->ticket, from->status));
}

static bool settle_open(struct session *self, const struct submitted *work)
{
    return !work->ticket.id || has_succeeded(work) ||
           (hand_over(self->connection, work, self->open) && session_seal(self));
}

static void note_submitted(struct connection *connection)
{
    connection->was_used = false;
    trail_clear(&connection->trail);
}

static bool may_go_ahead(const struct session *self)
{
    return self->adding && self->connection->client && !self->connection->downloads &&
           PyObject_TypeCheck(self->open, batch_type);
}

/* finish_now(timeout_ms): returns whether the open batch has succeeded. */
PyObject *session_finish_now(struct session *self, PyObject *const *args, Py_ssize_t count)
{
    struct submitted work = {0};
    uint32_t timeout_ms;

    if (!has_arguments(count, 1) || !to_u32(args[0], &timeout_ms))
        return NULL;
    if (!may_go_ahead(self))
        Py_RETURN_FALSE;
    struct unlocked unlocked = connection_release_gil(self->connection);
    gputask_status status = submit(unlocked.client, &work);
    await(unlocked.client, &work, (int)timeout_ms);
    connection_restore_gil(self->connection, unlocked);
    if (!succeeded(self->connection, status) || !settle_open(self, &work))
        return NULL;
    note_submitted(self->connection);
    return PyBool_FromLong(has_succeeded(&work));
}

/* Returns True, or else the spare batch, which takes over the read and keeps `arrays` alive. */
static PyObject *settle_read(struct session *self, const struct submitted *read, PyObject *arrays)
{
    if (has_succeeded(read))
        Py_RETURN_TRUE;

    PyObject *batch = self->spare, *number = PyObject_GetAttrString(self->open, "number");
    self->spare = NULL;
    ((struct batch *)batch)->downloads = Py_NewRef(arrays);
    if (!hand_over(self->connection, read, batch) || !number ||
        PyObject_SetAttrString(batch, "number", number) < 0)
        Py_CLEAR(batch);
    Py_XDECREF(number);
    return batch;
}

/* The read is a batch of its own, so that it waits only for the tasks that it depends on. */
static PyObject *read_alone(struct session *self, const struct buffer *buffer, void *data,
                            PyObject *arrays, int timeout_ms)
{
    struct connection *connection = self->connection;
    struct submitted work = {0}, read = {0};
    bool has_work = connection->was_used;

    struct unlocked unlocked = connection_release_gil(connection);
    bool has_begun =
        (!has_work || submit(unlocked.client, &work) == GPUTASK_OK) &&
        gputask_download(unlocked.client, (gputask_buffer){buffer->handle->id}, data) == GPUTASK_OK;
    if (has_begun)
        submit(unlocked.client, &read);
    await(unlocked.client, &read, timeout_ms);
    if (has_succeeded(&read))
        await(unlocked.client, &work, 0);
    connection_restore_gil(connection, unlocked);

    if (has_begun && !read.ticket.id)
        connection->downloads = Py_NewRef(arrays); /* The next batch has that download. */
    PyObject *result = read.ticket.id ? settle_read(self, &read, arrays) : NULL;
    if (!settle_open(self, &work))
        Py_CLEAR(result);
    if (read.ticket.id)
        note_submitted(connection);
    else
        connection->trail.is_lost = true;
    /* The general path tries again, or explains the refusal. */
    return read.ticket.id || PyErr_Occurred() ? result : Py_NewRef(Py_False);
}

/* A batch also waits for earlier work on the buffers that it destroys, so there must be none. */
static bool may_join(const struct connection *connection, const struct buffer *buffer)
{
    return layout_bytes(&buffer->layout) <= MAX_JOINED && PyDict_Size(connection->pending) == 0 &&
           trail_leads_to(&connection->trail, buffer->handle->id);
}

/* Unless the batch succeeds in time, the general path reads again, and has a failure of its own. */
static PyObject *read_with_work(struct session *self, const struct buffer *buffer, void *data,
                                PyObject *arrays, int timeout_ms)
{
    struct connection *connection = self->connection;
    struct submitted work = {0};

    struct unlocked unlocked = connection_release_gil(connection);
    bool has_begun =
        gputask_download(unlocked.client, (gputask_buffer){buffer->handle->id}, data) == GPUTASK_OK;
    if (has_begun)
        submit(unlocked.client, &work);
    await(unlocked.client, &work, timeout_ms);
    connection_restore_gil(connection, unlocked);

    if (!work.ticket.id) {
        connection->downloads = has_begun ? Py_NewRef(arrays) : NULL;
        connection->trail.is_lost = true;
        Py_RETURN_FALSE;
    }
    note_submitted(connection);
    if (!has_succeeded(&work))
        ((struct batch *)self->open)->downloads = Py_NewRef(arrays);
    return settle_open(self, &work) ? PyBool_FromLong(has_succeeded(&work)) : NULL;
}

/* read_now(buffer, array, timeout_ms): returns True once the array is filled, the Batch of a read
 * that has failed or is unfinished, or False if the read must take the general path. */
PyObject *session_read_now(struct session *self, PyObject *const *args, Py_ssize_t count)
{
    uint32_t timeout_ms;
    Py_buffer view;

    if (!has_arguments(count, 3) || !to_u32(args[2], &timeout_ms))
        return NULL;
    const struct buffer *buffer = (struct buffer *)args[0];
    if (!may_go_ahead(self) || !self->spare || !PyObject_TypeCheck(self->spare, batch_type) ||
        !PyObject_TypeCheck(args[0], buffer_type) || !buffer_has_data(buffer))
        Py_RETURN_FALSE;
    if (PyObject_GetBuffer(args[1], &view, PyBUF_WRITABLE) < 0)
        return NULL;

    PyObject *arrays = Py_BuildValue("[O]", args[1]), *result = NULL;
    if (arrays && (uint64_t)view.len != layout_bytes(&buffer->layout))
        raise_error("InvalidError", "the array has another size than the buffer");
    else if (arrays)
        result = (may_join(self->connection, buffer) ? read_with_work : read_alone)(
            self, buffer, view.buf, arrays, (int)timeout_ms);
    Py_XDECREF(arrays);
    PyBuffer_Release(&view);
    return result;
}
