/* The module itself: its functions and types. */
#include "client/python/native/module.h"
#include "client/python/native/argument.h"
#include "client/python/native/batch.h"
#include "client/python/native/buffer.h"

static PyObject *daemon_status(PyObject *Py_UNUSED(module), PyObject *args)
{
    gputask_options options = {.size = sizeof options};
    char *text;

    if (!PyArg_ParseTuple(args, "y", &options.socket))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sigset_t mask = signals_block();
    gputask_status status = gputask_daemon_status(&options, &text);
    signals_restore(&mask);
    PyEval_RestoreThread(thread);
    if (!text)
        return PyErr_NoMemory();

    PyObject *result = status == GPUTASK_OK ? from_text(text) : raise_status(status, text);
    free(text);
    return result;
}

static bool is_subclass(PyTypeObject *type, PyTypeObject *base)
{
    return PyType_IsSubtype(type, base) || PyErr_Format(PyExc_TypeError, "%R is no %R", type, base);
}

/* Takes the fields of `struct package`. Like the module, they last as long as the process. */
static PyObject *do_register(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct package given;

    if (!PyArg_ParseTuple(args, "O!O!O!OO!O!", &PyType_Type, &given.handle, &PyType_Type,
                          &given.access, &PyType_Type, &given.buffer, &given.current_caller,
                          &PyList_Type, &given.dtypes, &PyDict_Type, &given.types) ||
        !is_subclass(given.handle, handle_type) || !is_subclass(given.access, argument_type) ||
        !is_subclass(given.buffer, buffer_type))
        return NULL;
    Py_INCREF(args);
    registered = given;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"daemon_status", daemon_status, METH_VARARGS, NULL},
    {"register", do_register, METH_VARARGS, NULL},
    {"dlpack", dlpack_export, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gputask._native",
    .m_size = -1,
    .m_methods = functions,
};

/* The module holds the reference. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    bool added = type && PyModule_AddType(module, type) == 0;

    Py_XDECREF((PyObject *)type);
    return added ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = errors_import() ? PyModule_Create(&definition) : NULL;

    if (module && (argument_type = add_type(module, &argument_spec)) &&
        (batch_type = add_type(module, &batch_spec)) &&
        (connection_type = add_type(module, &connection_spec)) &&
        (lock_type = add_type(module, &lock_spec)) &&
        (session_type = add_type(module, &session_spec)) &&
        (handle_type = add_type(module, &handle_spec)) &&
        (buffer_type = add_type(module, &buffer_spec)) && add_type(module, &launch_spec) &&
        add_type(module, &region_spec) && add_type(module, &guarded_spec) && tables_add(module) &&
        PyModule_AddStringConstant(module, "version", gputask_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
