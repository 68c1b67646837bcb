#include "client/python/native/handle.h"

#include <structmember.h>

PyTypeObject *handle_type;

struct handle *handle_create(struct session *session)
{
    struct handle *self = (struct handle *)PyType_GenericAlloc(registered.handle, 0);

    if (self)
        self->session = (struct session *)Py_NewRef(&session->base);
    return self;
}

/* (session, id, destroy) */
static PyObject *handle_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
                            PyObject *Py_UNUSED(keywords))
{
    struct session *session;
    PyObject *destroy;
    uint64_t id;

    if (!PyArg_ParseTuple(args, "O!O&O", session_type, &session, to_u64, &id, &destroy))
        return NULL;
    struct handle *self = handle_create(session);
    if (self) {
        self->id = id;
        self->destroy = Py_NewRef(destroy);
    }
    return (PyObject *)self;
}

/* Destroys a buffer in the caller's open batch, right after the tasks that have used it. That lets
 * the worker see that it is a temporary. Returns whether the handle is closed. */
static bool try_close(struct handle *self)
{
    struct session *session = self->session;

    if (self->destroy != session->buffer_destroy || session_enter(session, true) != ENTRY_MADE)
        return !handle_is_open(self);

    gputask_client *client = client_of(session->connection);
    if (client && gputask_buffer_destroy(client, (gputask_buffer){self->id}) == GPUTASK_OK) {
        Py_CLEAR(self->destroy);
        /* The program may make no other call for a long time, and others may want the memory. */
        gputask_flush(client, 0);
    }
    session_leave(session, false);
    return !handle_is_open(self);
}

static PyObject *do_try_close(PyObject *object, PyObject *Py_UNUSED(args))
{
    bool is_closed = try_close((struct handle *)object);

    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_closed);
}

static void handle_finalize(PyObject *object)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    if (!try_close((struct handle *)object)) {
        if (PyErr_Occurred())
            PyErr_WriteUnraisable(object);
        Py_XDECREF(PyObject_CallMethod(object, "close", NULL));
    }
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(object);
    PyErr_Restore(type, value, traceback);
}

static int handle_traverse(PyObject *object, visitproc visit, void *arg)
{
    const struct handle *self = (struct handle *)object;
    PyObject *const held[] = {(PyObject *)Py_TYPE(object), &self->session->base, self->destroy};

    return visit_all(held, COUNT_OF(held), visit, arg);
}

static void handle_dealloc(PyObject *object)
{
    struct handle *self = (struct handle *)object;

    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->destroy);
    Py_DECREF(&self->session->base);
    free_object(object);
}

static PyMethodDef methods[] = {{"try_close", do_try_close, METH_NOARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"session", T_OBJECT_EX, offsetof(struct handle, session), READONLY, NULL},
    {"id", T_ULONGLONG, offsetof(struct handle, id), READONLY, NULL},
    {"_destroy", T_OBJECT, offsetof(struct handle, destroy), 0, NULL},
    {0},
};

PyType_Spec handle_spec = {
    .name = "gputask._native.Handle",
    .basicsize = sizeof(struct handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, handle_new},
            {Py_tp_finalize, handle_finalize},
            {Py_tp_traverse, handle_traverse},
            {Py_tp_dealloc, handle_dealloc},
            {Py_tp_methods, methods},
            {Py_tp_members, members},
            {0},
        },
};
