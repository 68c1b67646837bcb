#include "client/python/native/module.h"

/* Ctrl-C can interrupt the recovery too. The limit lets the user leave one that hangs. */
enum { MAX_RECOVERIES = 8 };

struct guarded {
    PyObject base;
    PyObject *method, *recover;
    PyObject *bind; /* types.MethodType, which the stable ABI lacks. */
};

static PyObject *guarded_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *method, *recover;

    if (!PyArg_ParseTuple(args, "OO", &method, &recover))
        return NULL;
    struct guarded *self = (struct guarded *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->method = Py_NewRef(method);
    self->recover = Py_NewRef(recover);

    PyObject *types = PyImport_ImportModule("types");
    self->bind = types ? PyObject_GetAttrString(types, "MethodType") : NULL;
    Py_XDECREF(types);
    if (self->bind)
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

/* The method's exception is the one that comes out, whatever the recovery raises. */
static PyObject *guarded_call(PyObject *object, PyObject *args, PyObject *keywords)
{
    const struct guarded *self = (struct guarded *)object;
    PyObject *result = PyObject_Call(self->method, args, keywords);
    PyObject *type, *value, *traceback;

    if (result || PyTuple_Size(args) == 0)
        return result;
    PyErr_Fetch(&type, &value, &traceback);
    for (int i = 0; !result && i < MAX_RECOVERIES; i++) {
        PyErr_Clear();
        result = PyObject_CallFunctionObjArgs(self->recover, PyTuple_GetItem(args, 0), NULL);
    }
    Py_XDECREF(result);
    PyErr_Restore(type, value, traceback);
    return NULL;
}

static PyObject *guarded_get(PyObject *object, PyObject *instance, PyObject *Py_UNUSED(type))
{
    if (!instance)
        return Py_NewRef(object);
    return PyObject_CallFunctionObjArgs(((struct guarded *)object)->bind, object, instance, NULL);
}

static void guarded_dealloc(PyObject *object)
{
    struct guarded *self = (struct guarded *)object;

    Py_XDECREF(self->method);
    Py_XDECREF(self->recover);
    Py_XDECREF(self->bind);
    free_object(object);
}

PyType_Spec guarded_spec = {
    .name = "gputask._native.Guarded",
    .basicsize = sizeof(struct guarded),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, guarded_new},
            {Py_tp_call, guarded_call},
            {Py_tp_descr_get, guarded_get},
            {Py_tp_dealloc, guarded_dealloc},
            {0},
        },
};
