#include "client/python/native/lock.h"

PyTypeObject *lock_type;

static bool is_owned(const struct lock *self)
{
    return self->depth > 0 && self->owner == PyThread_get_thread_ident();
}

/* Returns whether the lock was handed to this thread. If not, a signal has come. */
static bool wait_for_bell(struct lock *self)
{
    self->waiters++;
    PyThreadState *thread = PyEval_SaveThread();
    bool has_rung = PyThread_acquire_lock_timed(self->bell, -1, true) == PY_LOCK_ACQUIRED;
    PyEval_RestoreThread(thread);
    /* The last waiter must not leave the lock handed over to nobody. */
    if (--self->waiters == 0 && self->is_handed_over && !has_rung)
        has_rung = PyThread_acquire_lock(self->bell, NOWAIT_LOCK);
    if (has_rung)
        self->is_handed_over = false;
    return has_rung;
}

bool lock_acquire(struct lock *self)
{
    while (!lock_is_free(self) && !is_owned(self) && !wait_for_bell(self))
        if (PyErr_CheckSignals() < 0)
            return false;
    self->owner = PyThread_get_thread_ident();
    self->depth++;
    return true;
}

void lock_release(struct lock *self)
{
    if (--self->depth == 0 && self->waiters > 0) {
        self->is_handed_over = true;
        PyThread_release_lock(self->bell);
    }
}

static PyObject *do_enter(PyObject *object, PyObject *Py_UNUSED(args))
{
    return lock_acquire((struct lock *)object) ? Py_NewRef(Py_True) : NULL;
}

static PyObject *do_acquire(PyObject *object, PyObject *args, PyObject *keywords)
{
    const struct lock *self = (struct lock *)object;
    int blocking = true;

    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|p", (char *[]){"blocking", NULL}, &blocking))
        return NULL;
    return blocking || lock_is_free(self) || is_owned(self) ? do_enter(object, NULL)
                                                            : Py_NewRef(Py_False);
}

static PyObject *do_release(PyObject *object, PyObject *Py_UNUSED(args))
{
    if (!is_owned((struct lock *)object))
        return PyErr_Format(PyExc_RuntimeError, "this thread does not have the lock");
    lock_release((struct lock *)object);
    Py_RETURN_NONE;
}

static PyObject *do_is_owned(PyObject *object, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(is_owned((struct lock *)object));
}

static PyObject *do_recursion_count(PyObject *object, PyObject *Py_UNUSED(args))
{
    const struct lock *self = (struct lock *)object;

    return PyLong_FromSize_t(is_owned(self) ? self->depth : 0);
}

static PyObject *lock_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                          PyObject *Py_UNUSED(keywords))
{
    struct lock *self = (struct lock *)PyType_GenericAlloc(type, 0);

    if (!self)
        return NULL;
    if (!(self->bell = PyThread_allocate_lock())) {
        Py_DECREF(&self->base);
        return PyErr_NoMemory();
    }
    PyThread_acquire_lock(self->bell, NOWAIT_LOCK);
    return &self->base;
}

static void lock_dealloc(PyObject *object)
{
    const struct lock *self = (struct lock *)object;

    if (self->bell)
        PyThread_free_lock(self->bell);
    free_object(object);
}

static PyMethodDef methods[] = {
    {"acquire", (PyCFunction)(void (*)(void))do_acquire, METH_VARARGS | METH_KEYWORDS, NULL},
    {"release", do_release, METH_NOARGS, NULL},
    {"_is_owned", do_is_owned, METH_NOARGS, NULL},
    {"_recursion_count", do_recursion_count, METH_NOARGS, NULL},
    {"__enter__", do_enter, METH_NOARGS, NULL},
    {"__exit__", do_release, METH_VARARGS, NULL},
    {0},
};

PyType_Spec lock_spec = {
    .name = "gputask._native.Lock",
    .basicsize = sizeof(struct lock),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, lock_new},
            {Py_tp_dealloc, lock_dealloc},
            {Py_tp_methods, methods},
            {0},
        },
};
