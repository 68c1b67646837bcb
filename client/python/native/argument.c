#include "client/python/native/argument.h"

#include <structmember.h>

#include "common/types.h"

struct argument {
    PyObject base;
    gputask_arg arg;
    PyObject *value;  /* What `arg` was made from. */
    PyObject *fields; /* Of a struct: a tuple of arguments, or NULL. */
};

PyTypeObject *argument_type;

/* A scalar's format is one of NumPy's one-letter codes. Returns GPUTASK_TOKEN for any other. */
static gputask_type type_of(const Py_buffer *view)
{
    if (view->ndim != 0 || strlen(view->format) != 1)
        return GPUTASK_TOKEN;
    for (gputask_type type = TYPE_FIRST; type < TYPE_COUNT; type++) {
        if (type_table[type].size != (size_t)view->len)
            continue;
        for (const char *const *code = type_table[type].numpy_codes; *code; code++)
            if ((*code)[0] == view->format[0] && (*code)[1] == '\0')
                return type;
    }
    return GPUTASK_TOKEN;
}

/* NumPy's scalars show their type and bytes this way, so its headers are not needed. */
static bool convert_numpy(PyObject *object, gputask_arg *arg)
{
    Py_buffer view;

    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0)
        return false;
    gputask_type type = type_of(&view);
    if (type != GPUTASK_TOKEN)
        *arg = gputask_scalar(type, view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return type != GPUTASK_TOKEN;
}

static bool convert_value(PyObject *object, gputask_arg *arg)
{
    if (PyFloat_Check(object))
        *arg = gputask_f64(PyFloat_AsDouble(object));
    else if (PyBool_Check(object))
        *arg = gputask_boolean(object == Py_True);
    else if (PyLong_Check(object))
        *arg = gputask_i64(PyLong_AsLongLong(object));
    else if (PyBytes_Check(object))
        *arg = gputask_struct(PyBytes_AsString(object), (size_t)PyBytes_Size(object));
    else
        return convert_numpy(object, arg);
    return !PyErr_Occurred();
}

static bool refuse(PyObject *object, const char *name, size_t number)
{
    PyErr_Clear();
    PyObject *which = name ? PyUnicode_FromString(name) : PyLong_FromSize_t(number);
    PyObject *type = which ? PyType_GetName(Py_TYPE(object)) : NULL;

    if (type && PyLong_Check(object))
        raise_error("ArgumentError", "argument %S does not fit in an int64", which);
    else if (type)
        raise_error("ArgumentError",
                    "argument %S is of type %U: pass a number, or a buffer's access such as x.read",
                    which, type);
    Py_XDECREF(type);
    Py_XDECREF(which);
    return false;
}

void arguments_init(struct arguments *list)
{
    list->items = list->few;
    list->count = 0;
    list->capacity = sizeof list->few / sizeof *list->few;
}

void arguments_free(struct arguments *list)
{
    if (list->items != list->few)
        PyMem_Free(list->items);
}

static bool append(struct arguments *list, const gputask_arg *arg, const char *name)
{
    if (list->count == list->capacity) {
        gputask_arg *items = PyMem_Calloc(2 * list->capacity, sizeof *items);
        if (!items) {
            PyErr_NoMemory();
            return false;
        }
        memcpy(items, list->items, list->count * sizeof *items);
        arguments_free(list);
        list->items = items;
        list->capacity *= 2;
    }
    list->items[list->count++] = gputask_as(name, *arg);
    return true;
}

bool arguments_add(struct arguments *list, PyObject *object, const char *name)
{
    gputask_arg arg;

    if (PyObject_TypeCheck(object, argument_type)) {
        const struct argument *made = (struct argument *)object;
        return append(list, &made->arg, name) &&
               (!made->fields || arguments_add_all(list, made->fields));
    }
    return convert_value(object, &arg) ? append(list, &arg, name)
                                       : refuse(object, name, list->count + 1);
}

bool arguments_add_all(struct arguments *list, PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);

    for (Py_ssize_t i = 0; i < count; i++)
        if (!arguments_add(list, PyTuple_GetItem(tuple, i), NULL))
            return false;
    return count >= 0;
}

PyObject *access_create(struct handle *handle, uint8_t mode, uint8_t reduction)
{
    struct argument *self = (struct argument *)PyType_GenericAlloc(registered.access, 0);

    if (self) {
        self->arg = gputask_arg_of(GPUTASK_ARG_BUFFER);
        self->arg.buffer.id = handle->id;
        self->arg.mode = mode;
        self->arg.reduction = reduction;
        self->value = Py_NewRef(&handle->base);
    }
    return (PyObject *)self;
}

/* With a `mode`, `value` is a buffer's Handle. */
static int argument_init(PyObject *object, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"value",  "mode",     "kind",   "reduction", "first",
                            "offset", "variable", "fields", NULL};
    struct argument *self = (struct argument *)object;
    gputask_arg arg = gputask_arg_of(GPUTASK_ARG_BUFFER);
    PyObject *value, *fields = NULL;
    uint32_t variable = 0;

    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|bbbO&O&O&O!", names, &value, &arg.mode,
                                     &arg.kind, &arg.reduction, to_u64, &arg.first, to_u64,
                                     &arg.extent, to_u32, &variable, &PyTuple_Type, &fields))
        return -1;
    if (arg.mode && PyObject_TypeCheck(value, handle_type))
        arg.buffer.id = ((struct handle *)value)->id;
    else if (!convert_value(value, &arg) && !refuse(value, "value", 0))
        return -1;
    if (self->value) {
        raise_error("InvalidError", "an argument cannot be changed");
        return -1;
    }
    self->arg = arg;
    self->arg.variable = variable;
    self->value = Py_NewRef(value);
    self->fields = Py_XNewRef(fields);
    return 0;
}

static int argument_traverse(PyObject *object, visitproc visit, void *arg)
{
    const struct argument *self = (struct argument *)object;
    PyObject *const held[] = {(PyObject *)Py_TYPE(object), self->value, self->fields};

    return visit_all(held, COUNT_OF(held), visit, arg);
}

static void argument_dealloc(PyObject *object)
{
    struct argument *self = (struct argument *)object;

    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->value);
    Py_XDECREF(self->fields);
    free_object(object);
}

static PyMemberDef members[] = {
    {"_handle", T_OBJECT_EX, offsetof(struct argument, value), READONLY, NULL},
    {"_mode", T_UBYTE, offsetof(struct argument, arg.mode), READONLY, NULL},
    {"_first", T_ULONGLONG, offsetof(struct argument, arg.first), READONLY, NULL},
    {0},
};

PyType_Spec argument_spec = {
    .name = "gputask._native.Argument",
    .basicsize = sizeof(struct argument),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots =
        (PyType_Slot[]){
            {Py_tp_init, argument_init},
            {Py_tp_traverse, argument_traverse},
            {Py_tp_dealloc, argument_dealloc},
            {Py_tp_members, members},
            {0},
        },
};
