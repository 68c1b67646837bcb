#include "client/python/native/session.h"

#include <structmember.h>

#include "client/python/native/buffer.h"

PyTypeObject *session_type;

/* Whether an event loop is running in this thread, or -1. Most programs never import asyncio, and
 * it may be half imported. */
static int is_in_loop(void)
{
    static PyObject *name, *get_loop;

    if (!get_loop) {
        if (!name && !(name = PyUnicode_InternFromString("asyncio")))
            return -1;
        PyObject *asyncio = PyDict_GetItem(PyImport_GetModuleDict(), name);
        if (!asyncio || !PyObject_HasAttrString(asyncio, "_get_running_loop"))
            return 0;
        if (!(get_loop = PyObject_GetAttrString(asyncio, "_get_running_loop")))
            return -1;
    }
    PyObject *loop = PyObject_CallNoArgs(get_loop);
    bool is_running = loop != Py_None;
    Py_XDECREF(loop);
    return loop ? is_running : -1;
}

/* Unlike a thread's number, this is never reused. */
static uint64_t this_thread(void)
{
    return PyThreadState_GetID(PyThreadState_Get());
}

static int is_adding(const struct session *self)
{
    if (!self->adding || self->adding_thread != this_thread())
        return 0;
    int in_loop = is_in_loop();
    if (in_loop <= 0)
        return in_loop < 0 ? -1 : !self->adding_in_loop;

    PyObject *caller = PyObject_CallNoArgs(registered.current_caller);
    bool is_same = caller == self->adding;
    Py_XDECREF(caller);
    return caller ? is_same : -1;
}

enum entry session_enter(struct session *self, bool is_finalizer)
{
    struct lock *lock = (struct lock *)self->lock;

    if (!self->adding || !lock || !PyObject_TypeCheck(self->lock, lock_type) ||
        (is_finalizer && !lock_is_free(lock)))
        return ENTRY_DENIED;
    if (!lock_acquire(lock))
        return ENTRY_FAILED;

    if (is_adding(self) > 0 && self->adding && PyObject_Size(self->garbage) == 0)
        return ENTRY_MADE;
    lock_release(lock);
    return PyErr_Occurred() ? ENTRY_FAILED : ENTRY_DENIED;
}

static enum entry note_failure(struct session *self)
{
    PyObject *type, *value, *traceback;

    if (error_matches("Again")) {
        PyErr_Clear();
        return ENTRY_DENIED;
    }
    if (!error_matches("Error"))
        return ENTRY_FAILED;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *result = PyObject_CallMethod(&self->base, "note_error", "(O)", value);
    if (result) {
        Py_DECREF(result);
        PyErr_Restore(type, value, traceback);
    } else { /* Ctrl-C is raised in its place. */
        Py_DECREF(type);
        Py_DECREF(value);
        Py_XDECREF(traceback);
    }
    return ENTRY_FAILED;
}

enum entry session_leave(struct session *self, bool failed)
{
    enum entry entry = failed ? note_failure(self) : ENTRY_MADE;

    /* A child that was forked during the call has a new lock, which nobody holds. */
    if (self->lock && PyObject_TypeCheck(self->lock, lock_type) &&
        ((struct lock *)self->lock)->depth > 0)
        lock_release((struct lock *)self->lock);
    return entry;
}

bool session_seal(struct session *self)
{
    PyObject *caller = self->adding;

    self->adding = NULL;
    bool sealed = PyObject_SetAttrString(self->open, "caller", Py_None) == 0;
    Py_XDECREF(caller);
    return sealed;
}

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);

    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

static PyObject *add(struct session *self, PyObject *const *args, Py_ssize_t count,
                     bool keeps_trail)
{
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "add() needs a call");
    PyObject *arguments = tuple_of(args + 1, count - 1), *result = NULL;
    enum entry entry = arguments ? session_enter(self, false) : ENTRY_FAILED;

    if (entry == ENTRY_MADE) {
        self->connection->trail.is_lost |= !keeps_trail;
        result = PyObject_Call(args[0], arguments, NULL);
        entry = session_leave(self, !result);
    }
    if (entry != ENTRY_MADE)
        Py_CLEAR(result);
    if (entry == ENTRY_DENIED)
        result = PyObject_CallMethod(&self->base, "_prepare_and_add", "OO", args[0], arguments);
    Py_XDECREF(arguments);
    return result;
}

/* add(call, *arguments) */
static PyObject *do_add(struct session *self, PyObject *const *args, Py_ssize_t count)
{
    return add(self, args, count, false);
}

static PyObject *do_add_tracked(struct session *self, PyObject *const *args, Py_ssize_t count)
{
    return add(self, args, count, true);
}

/* try_map(body, over, unnamed, operands): False if the call must take the general path. */
static PyObject *do_try_map(struct session *self, PyObject *const *args, Py_ssize_t count)
{
    if (!has_arguments(count, 4))
        return NULL;
    enum entry entry = PyDict_Check(args[3]) ? session_enter(self, false) : ENTRY_DENIED;
    if (entry == ENTRY_MADE) {
        PyObject *none = connection_map(self->connection, args[0], args[1], args[2], args[3]);
        entry = session_leave(self, !none);
        Py_XDECREF(none);
    }
    return entry == ENTRY_FAILED ? NULL : PyBool_FromLong(entry == ENTRY_MADE);
}

static PyObject *do_lose_trail(struct session *self, PyObject *Py_UNUSED(args))
{
    self->connection->trail.is_lost = true;
    Py_RETURN_NONE;
}

static PyObject *do_seal(struct session *self, PyObject *Py_UNUSED(args))
{
    return session_seal(self) ? Py_NewRef(Py_None) : NULL;
}

static void replace(PyObject **place, PyObject *value)
{
    PyObject *old = *place;

    *place = Py_XNewRef(value);
    Py_XDECREF(old);
}

static PyObject *get_adding(PyObject *object, void *Py_UNUSED(closure))
{
    const struct session *self = (struct session *)object;

    return Py_NewRef(self->adding ? self->adding : Py_None);
}

/* To None, or to the caller that is running. */
static int set_adding(PyObject *object, PyObject *caller, void *Py_UNUSED(closure))
{
    struct session *self = (struct session *)object;
    int in_loop = is_in_loop();

    self->adding_thread = this_thread();
    self->adding_in_loop = in_loop > 0;
    replace(&self->adding, in_loop < 0 || caller == Py_None ? NULL : caller);
    return in_loop < 0 ? -1 : 0;
}

/* (connection, lock, garbage, open batch) */
static int session_init(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct session *self = (struct session *)object;
    PyObject *connection, *lock, *garbage, *open;

    if (!PyArg_ParseTuple(args, "O!OOO", connection_type, &connection, &lock, &garbage, &open))
        return -1;
    self->connection = (struct connection *)Py_NewRef(connection);
    replace(&self->garbage, garbage);
    replace(&self->open, open);
    replace(&self->lock, lock);
    self->buffer_destroy = PyObject_GetAttrString(connection, "buffer_destroy");
    return self->buffer_destroy ? 0 : -1;
}

static int session_traverse(PyObject *object, visitproc visit, void *arg)
{
    const struct session *self = (struct session *)object;
    PyObject *const held[] = {(PyObject *)Py_TYPE(object),
                              self->lock,
                              self->garbage,
                              self->open,
                              self->spare,
                              self->adding};

    return visit_all(held, COUNT_OF(held), visit, arg);
}

static void session_dealloc(PyObject *object)
{
    struct session *self = (struct session *)object;

    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->adding);
    Py_XDECREF(self->spare);
    Py_XDECREF(self->open);
    Py_XDECREF(self->garbage);
    Py_XDECREF(self->buffer_destroy);
    Py_XDECREF(self->lock);
    Py_XDECREF((PyObject *)self->connection);
    free_object(object);
}

static PyMethodDef methods[] = {
    FAST_METHOD("add", do_add),
    FAST_METHOD("add_tracked", do_add_tracked),
    FAST_METHOD("try_map", do_try_map),
    FAST_METHOD("try_zeros", session_try_zeros),
    FAST_METHOD("read_now", session_read_now),
    FAST_METHOD("finish_now", session_finish_now),
    {"_lose_trail", (PyCFunction)do_lose_trail, METH_NOARGS, NULL},
    {"seal", (PyCFunction)do_seal, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"native", T_OBJECT_EX, offsetof(struct session, connection), READONLY, NULL},
    {"lock", T_OBJECT_EX, offsetof(struct session, lock), 0, NULL},
    {"garbage", T_OBJECT_EX, offsetof(struct session, garbage), READONLY, NULL},
    {"open", T_OBJECT_EX, offsetof(struct session, open), 0, NULL},
    {"_spare", T_OBJECT, offsetof(struct session, spare), 0, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {.name = "_adding", .get = get_adding, .set = set_adding},
    {0},
};

PyType_Spec session_spec = {
    .name = "gputask._native.Session",
    .basicsize = sizeof(struct session),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots =
        (PyType_Slot[]){
            {Py_tp_init, session_init},
            {Py_tp_traverse, session_traverse},
            {Py_tp_dealloc, session_dealloc},
            {Py_tp_methods, methods},
            {Py_tp_members, members},
            {Py_tp_getset, attributes},
            {0},
        },
};
