#include "client/python/native/native.h"

static PyObject *errors; /* The module gputask._errors. */

struct package registered;

bool has_arguments(Py_ssize_t count, Py_ssize_t wanted)
{
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "it takes %zd arguments, not %zd", wanted, count);
    return count == wanted;
}

bool errors_import(void)
{
    return (errors = PyImport_ImportModule("gputask._errors"));
}

PyObject *raise_error(const char *class_name, const char *format, ...)
{
    PyObject *class = PyObject_GetAttrString(errors, class_name);
    va_list arguments;

    if (!class)
        return NULL;
    va_start(arguments, format);
    PyErr_FormatV(class, format, arguments);
    va_end(arguments);
    Py_DECREF(class);
    return NULL;
}

bool error_matches(const char *class_name)
{
    PyObject *class = PyDict_GetItemString(PyModule_GetDict(errors), class_name);

    return class && PyErr_ExceptionMatches(class);
}

PyObject *raise_outcome(PyObject *outcome)
{
    PyObject *error = PyObject_CallMethod(errors, "error_of", "(O)", outcome);

    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *raise_status(gputask_status status, const char *text)
{
    PyObject *outcome = from_status(status, text);

    if (outcome) {
        raise_outcome(outcome);
        Py_DECREF(outcome);
    }
    return NULL;
}

PyObject *from_status(gputask_status status, const char *text)
{
    return Py_BuildValue("sN", gputask_status_name(status), from_text(text));
}

PyObject *from_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static bool to_unsigned(PyObject *object, uint64_t most, uint64_t *number)
{
    PyObject *integer = PyNumber_Index(object);

    if (integer) {
        *number = PyLong_AsUnsignedLongLong(integer);
        Py_DECREF(integer);
        if (!PyErr_Occurred() && *number <= most)
            return true;
    }
    PyErr_Clear();
    raise_error("ArgumentError", "%R is not a whole number from 0 to %llu", object, (wide)most);
    return false;
}

int to_u64(PyObject *object, void *number)
{
    return to_unsigned(object, UINT64_MAX, number);
}

int to_u32(PyObject *object, void *number)
{
    uint64_t value;

    if (!to_unsigned(object, UINT32_MAX, &value))
        return false;
    *(uint32_t *)number = (uint32_t)value;
    return true;
}

int to_shape(PyObject *tuple, void *result)
{
    struct shape *shape = result;
    Py_ssize_t rank = PyTuple_Size(tuple);

    if (rank > GPUTASK_MAX_RANK) {
        raise_error("LimitError", "%zd dimensions are past the limit of %d", rank,
                    GPUTASK_MAX_RANK);
        return false;
    }
    for (Py_ssize_t i = 0; i < rank; i++)
        if (!to_u64(PyTuple_GetItem(tuple, i), &shape->sizes[i]))
            return false;
    shape->rank = (uint32_t)rank;
    return rank >= 0;
}

PyObject *from_shape(const gputask_layout *layout)
{
    PyObject *shape = PyTuple_New(layout->rank);

    for (uint32_t i = 0; shape && i < layout->rank; i++) {
        PyObject *size = PyLong_FromUnsignedLongLong(layout->shape[i]);
        if (!size || PyTuple_SetItem(shape, i, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

PyObject *from_layout(const gputask_layout *layout)
{
    return Py_BuildValue("iN", layout->type, from_shape(layout));
}

sigset_t signals_block(void)
{
    sigset_t blocked, before;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGINT);
    sigdelset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    return before;
}

void signals_restore(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

int visit_all(PyObject *const *objects, size_t count, visitproc visit, void *arg)
{
    for (size_t i = 0; i < count; i++)
        Py_VISIT(objects[i]);
    return 0;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}
