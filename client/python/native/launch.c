/* The type Launch: a kernel and its geometry, which are converted once for many launches. */
#include "client/python/native/argument.h"
#include "client/python/native/module.h"

struct launch {
    PyObject base;
    struct handle *module; /* Keeps the kernel alive. */
    gputask_kernel kernel;
    gputask_geometry geometry;
    int has_types;
};

/* A size, or a tuple of up to three. */
static int to_sizes(PyObject *object, void *result)
{
    uint32_t *sizes = result;
    bool is_empty = false;

    if (!PyTuple_Check(object))
        return to_u32(object, sizes);
    Py_ssize_t count = PyTuple_Size(object);
    if (count < 1 || count > 3) {
        raise_error("ArgumentError", "a grid or a block has 1 to 3 sizes, unlike %R", object);
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!to_u32(PyTuple_GetItem(object, i), &sizes[i]))
            return false;
        is_empty |= sizes[i] == 0;
    }
    /* The library reads a later 0 as "left out". */
    if (is_empty)
        sizes[0] = 0;
    return true;
}

/* Refuses a plain int for a kernel whose parameter types are unknown, because the kernel might
 * take its bits for a double. */
static bool has_no_bare_int(PyObject *tuple)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(tuple); i < count; i++) {
        if (PyLong_CheckExact(PyTuple_GetItem(tuple, i))) {
            raise_error("ArgumentError",
                        "argument %zd is a Python int, and a binary's extern \"C\" kernel has no "
                        "types: give the parameter's, as in np.int32(n), np.int64(n) or float(n)",
                        i + 1);
            return false;
        }
    }
    return true;
}

/* Adds it to the library's open batch, whoever that belongs to. */
static PyObject *add_to_batch(PyObject *object, PyObject *tuple)
{
    const struct launch *self = (struct launch *)object;
    struct connection *connection = self->module->session->connection;
    struct arguments list;
    PyObject *result = NULL;

    arguments_init(&list);
    if ((self->has_types || has_no_bare_int(tuple)) && arguments_add_all(&list, tuple))
        result = none_if(connection, gputask_launch(client_of(connection), self->kernel,
                                                    self->geometry, list.items, list.count));
    if (result)
        trail_add(&connection->trail, list.items, list.count);
    arguments_free(&list);
    return result;
}

static PyObject *launch_call(PyObject *object, PyObject *args, PyObject *keywords)
{
    struct session *session = ((struct launch *)object)->module->session;

    if (keywords && PyDict_Size(keywords) > 0)
        return PyErr_Format(PyExc_TypeError, "a kernel takes its arguments by position");
    enum entry entry = session_enter(session, false);
    if (entry == ENTRY_MADE) {
        PyObject *none = add_to_batch(object, args);
        entry = session_leave(session, !none);
        Py_XDECREF(none);
    }
    if (entry != ENTRY_DENIED)
        return entry == ENTRY_MADE ? Py_NewRef(Py_None) : NULL;
    return PyObject_CallMethod(&session->base, "_prepare_and_add", "N(O)",
                               PyObject_GetAttrString(object, "_add_to_batch"), args);
}

/* (module, kernel, has_types, grid, block, shared_memory, cooperative) */
static PyObject *launch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct launch given = {0};
    int cooperative;

    if (!PyArg_ParseTuple(args, "O!O&pO&O&O&p", handle_type, &given.module, to_u64,
                          &given.kernel.id, &given.has_types, to_sizes, given.geometry.grid,
                          to_sizes, given.geometry.block, to_u32, &given.geometry.shared_memory,
                          &cooperative))
        return NULL;
    given.geometry.flags = cooperative ? GPUTASK_COOPERATIVE : 0;

    struct launch *self = (struct launch *)PyType_GenericAlloc(type, 0);
    if (self) {
        given.base = self->base;
        *self = given;
        Py_INCREF(&self->module->base);
    }
    return (PyObject *)self;
}

static int launch_traverse(PyObject *object, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((struct launch *)object)->module);
    return 0;
}

static void launch_dealloc(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    Py_DECREF(&((struct launch *)object)->module->base);
    free_object(object);
}

static PyMethodDef methods[] = {{"_add_to_batch", add_to_batch, METH_O, NULL}, {0}};

PyType_Spec launch_spec = {
    .name = "gputask._native.Launch",
    .basicsize = sizeof(struct launch),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, launch_new},
            {Py_tp_call, launch_call},
            {Py_tp_traverse, launch_traverse},
            {Py_tp_dealloc, launch_dealloc},
            {Py_tp_methods, methods},
            {0},
        },
};
