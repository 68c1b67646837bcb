/* The methods of a connection that make buffers, move their data, and handle named buffers. */
#include "client/python/native/connection.h"

PyObject *do_buffer_create(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;
    struct shape shape;
    int type;

    if (!PyArg_ParseTuple(args, "iO&", &type, to_shape, &shape))
        return NULL;
    return handle_if(self,
                     gputask_buffer_create(client_of(self), type, shape.rank, shape.sizes, &buffer),
                     &buffer.id);
}

PyObject *do_buffer_destroy(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &buffer.id))
        return NULL;
    return none_if(self, gputask_buffer_destroy(client_of(self), buffer));
}

/* 0 for a handle that the library is about to refuse. */
static uint64_t elements_in(struct connection *self, gputask_buffer buffer, const Py_buffer *view)
{
    gputask_layout layout = {0};

    gputask_buffer_layout(client_of(self), buffer, &layout);
    size_t size = gputask_type_size(layout.type);
    return size ? (uint64_t)view->len / size : 0;
}

/* The array is added to `kept_alive` first, because the library's call cannot be undone. */
static PyObject *transfer(struct connection *self, PyObject *args, PyObject *kept_alive,
                          bool uploads)
{
    gputask_buffer buffer;
    uint64_t first;
    Py_buffer view;
    PyObject *result = NULL;

    if (!PyArg_ParseTuple(args, uploads ? "O&O&y*" : "O&O&w*", to_u64, &buffer.id, to_u64, &first,
                          &view))
        return NULL;
    if (PyList_Append(kept_alive, view.obj) == 0) {
        uint64_t count = elements_in(self, buffer, &view);
        struct unlocked unlocked = connection_release_gil(self);
        gputask_status status =
            uploads ? gputask_upload_part(unlocked.client, buffer, first, count, view.buf)
                    : gputask_download_part(unlocked.client, buffer, first, count, view.buf);
        connection_restore_gil(self, unlocked);
        result = none_if(self, status);
        gputask_arg use = uploads ? gputask_write(buffer) : gputask_read(buffer);
        trail_add(&self->trail, &use, 1);
    }
    PyBuffer_Release(&view);
    return result;
}

/* Returns whether the daemon has taken the data. */
PyObject *do_upload(struct connection *self, PyObject *args)
{
    PyObject *none = transfer(self, args, self->uploads, true);

    Py_XDECREF(none);
    return none ? connection_flush(self, 0, false) : NULL;
}

PyObject *do_download(struct connection *self, PyObject *args)
{
    if (!self->downloads && !(self->downloads = PyList_New(0)))
        return NULL;
    return transfer(self, args, self->downloads, false);
}

PyObject *do_copy(struct connection *self, PyObject *args)
{
    gputask_buffer to, from;

    if (!PyArg_ParseTuple(args, "O&O&", to_u64, &to.id, to_u64, &from.id))
        return NULL;
    return none_if(self, gputask_copy(client_of(self), to, from));
}

PyObject *do_swap(struct connection *self, PyObject *args)
{
    gputask_buffer a, b;

    if (!PyArg_ParseTuple(args, "O&O&", to_u64, &a.id, to_u64, &b.id))
        return NULL;
    return none_if(self, gputask_swap(client_of(self), a, b));
}

PyObject *do_fill(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;
    uint64_t element = 0;
    const char *bytes;
    Py_ssize_t size;

    if (!PyArg_ParseTuple(args, "O&y#", to_u64, &buffer.id, &bytes, &size))
        return NULL;
    memcpy(&element, bytes, Py_MIN((size_t)size, sizeof element));
    return none_if(self, gputask_fill(client_of(self), buffer, &element));
}

/* Savers, tracers and printers run inside the library, perhaps without the GIL, so they only copy.
 */
static void keep(void *key, const void *head, size_t head_size, const void *data, size_t size)
{
    struct connection *self = connection_current();
    struct snapshot *snapshot = malloc(sizeof *snapshot + head_size + size);

    if (!snapshot) {
        self->snapshot_lost = true;
        return;
    }
    snapshot->key = (uintptr_t)key;
    snapshot->size = head_size + size;
    memcpy(mempcpy(snapshot->data, head, head_size), data, size);
    STAILQ_INSERT_TAIL(&self->snapshots, snapshot, link);
}

static void keep_array(void *key, uint64_t Py_UNUSED(n), const void *data, size_t size)
{
    keep(key, "", 0, data, size);
}

static void keep_span(void *key, const gputask_span *span)
{
    const uint64_t numbers[] = {span->stream, span->start_ns, span->end_ns};

    keep(key, numbers, sizeof numbers, span->name, strlen(span->name));
}

void keep_output(void *Py_UNUSED(context), bool is_error, const char *text, size_t size)
{
    keep((void *)(UINTPTR_MAX - is_error), "", 0, text, size);
}

PyObject *do_trace(struct connection *self, PyObject *args)
{
    uint64_t key;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &key))
        return NULL;
    return none_if(self, gputask_trace(client_of(self), keep_span, (void *)key));
}

PyObject *do_save(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;
    uint64_t key;

    if (!PyArg_ParseTuple(args, "O&O&", to_u64, &buffer.id, to_u64, &key))
        return NULL;
    return none_if(self, gputask_save(client_of(self), buffer, keep_array, (void *)key));
}

/* Takes the oldest as (key, data), or returns None. */
PyObject *do_snapshot(struct connection *self, PyObject *Py_UNUSED(args))
{
    if (!self->client)
        Py_RETURN_NONE;
    if (self->snapshot_lost) {
        self->snapshot_lost = false;
        return raise_status(GPUTASK_NO_MEMORY, "this process has no memory for a saved array");
    }
    struct snapshot *snapshot = STAILQ_FIRST(&self->snapshots);
    if (!snapshot)
        Py_RETURN_NONE;
    STAILQ_REMOVE_HEAD(&self->snapshots, link);
    PyObject *result =
        Py_BuildValue("KN", (wide)snapshot->key,
                      PyByteArray_FromStringAndSize(snapshot->data, (Py_ssize_t)snapshot->size));
    free(snapshot);
    return result;
}

/* `data` is None, or an array of that type and shape. */
PyObject *do_named_create(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;
    struct shape shape;
    const char *name;
    int type, exist_ok;
    Py_buffer data;

    if (!PyArg_ParseTuple(args, "siO&z*p", &name, &type, to_shape, &shape, &data, &exist_ok))
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    sigset_t mask = signals_block();
    gputask_status status = gputask_named_create(unlocked.client, name, type, shape.rank,
                                                 shape.sizes, data.buf, exist_ok, &buffer);
    signals_restore(&mask);
    connection_restore_gil(self, unlocked);
    PyBuffer_Release(&data);
    return handle_if(self, status, &buffer.id);
}

PyObject *do_named_open(struct connection *self, PyObject *args)
{
    gputask_buffer buffer;
    const char *name;

    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_named_open(unlocked.client, name, &buffer);
    connection_restore_gil(self, unlocked);
    return handle_if(self, status, &buffer.id);
}

PyObject *do_named_remove(struct connection *self, PyObject *args)
{
    const char *name;

    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_named_remove(unlocked.client, name);
    connection_restore_gil(self, unlocked);
    return none_if(self, status);
}

static void add_name(void *list, const char *name, const gputask_layout *layout)
{
    struct connection *self = connection_current();
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *entry =
        PyErr_Occurred() ? NULL : Py_BuildValue("NN", from_text(name), from_layout(layout));

    if (entry) {
        PyList_Append(list, entry);
        Py_DECREF(entry);
    }
    PyGILState_Release(gil);
    client_of(self); /* A finalizer may have used another connection meanwhile. */
}

PyObject *do_named_list(struct connection *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);

    if (!list)
        return NULL;
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_named_list(unlocked.client, add_name, list);
    connection_restore_gil(self, unlocked);
    if (PyErr_Occurred() || !succeeded(self, status))
        Py_CLEAR(list);
    return list;
}
