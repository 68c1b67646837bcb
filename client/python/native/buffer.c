#include "client/python/native/buffer.h"

#include <structmember.h>

#include "client/python/native/argument.h"

PyTypeObject *buffer_type;

/* Takes over the reference to the handle, which may be NULL with an exception. */
static PyObject *wrap(struct handle *handle, const gputask_layout *layout)
{
    struct buffer *self =
        handle ? (struct buffer *)PyType_GenericAlloc(registered.buffer, 0) : NULL;

    if (!self) {
        Py_XDECREF((PyObject *)handle);
        return NULL;
    }
    self->handle = handle;
    self->layout = *layout;
    return &self->base;
}

static struct handle *own(struct handle *handle, gputask_buffer buffer)
{
    if (handle) {
        handle->id = buffer.id;
        handle->destroy = Py_NewRef(handle->session->buffer_destroy);
    }
    return handle;
}

/* (session, id), under the session's lock. */
static PyObject *buffer_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
                            PyObject *Py_UNUSED(keywords))
{
    struct session *session;
    gputask_buffer buffer;
    gputask_layout layout;

    if (!PyArg_ParseTuple(args, "O!O&", session_type, &session, to_u64, &buffer.id) ||
        !succeeded(session->connection,
                   gputask_buffer_layout(client_of(session->connection), buffer, &layout)))
        return NULL;
    return wrap(own(handle_create(session), buffer), &layout);
}

static bool is_size(PyObject *object, uint64_t *size)
{
    int overflow;
    long long value =
        PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflow) : -1;

    *size = (uint64_t)value;
    return value >= 0;
}

/* An int, or a tuple of them. */
static bool is_plain_shape(PyObject *object, struct shape *shape)
{
    if (!PyTuple_CheckExact(object)) {
        shape->rank = 1;
        return is_size(object, shape->sizes);
    }
    if (PyTuple_Size(object) > GPUTASK_MAX_RANK)
        return false;
    shape->rank = (uint32_t)PyTuple_Size(object);
    for (uint32_t i = 0; i < shape->rank; i++)
        if (!is_size(PyTuple_GetItem(object, i), &shape->sizes[i]))
            return false;
    return true;
}

PyObject *session_try_zeros(struct session *session, PyObject *const *args, Py_ssize_t count)
{
    struct shape shape;
    gputask_layout layout;
    gputask_buffer buffer;

    if (!has_arguments(count, 2))
        return NULL;
    PyObject *type = PyDict_GetItemWithError(registered.types, args[1]);
    if (!type || !is_plain_shape(args[0], &shape)) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    struct handle *handle = handle_create(session);
    enum entry entry = handle ? session_enter(session, false) : ENTRY_FAILED;
    if (entry == ENTRY_MADE) {
        gputask_client *client = client_of(session->connection);
        gputask_status status = gputask_buffer_create(client, (gputask_type)PyLong_AsLong(type),
                                                      shape.rank, shape.sizes, &buffer);
        if (status == GPUTASK_OK)
            status = gputask_buffer_layout(client, buffer, &layout);
        entry = session_leave(session, !succeeded(session->connection, status));
    }
    if (entry == ENTRY_MADE)
        return wrap(own(handle, buffer), &layout);
    Py_XDECREF((PyObject *)handle);
    return entry == ENTRY_DENIED ? Py_NewRef(Py_None) : NULL;
}

/* Takes over the reference to `made`. Making it may have let another thread fill the place. */
static PyObject *keep(PyObject **place, PyObject *made)
{
    if (made && !*place)
        *place = Py_NewRef(made);
    return made;
}

static PyObject *get_shape(PyObject *object, void *Py_UNUSED(closure))
{
    struct buffer *self = (struct buffer *)object;

    return self->shape ? Py_NewRef(self->shape) : keep(&self->shape, from_shape(&self->layout));
}

static PyObject *get_dtype(PyObject *object, void *Py_UNUSED(closure))
{
    return Py_XNewRef(PyList_GetItem(registered.dtypes, ((struct buffer *)object)->layout.type));
}

static PyObject *get_type(PyObject *object, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(((struct buffer *)object)->layout.type);
}

static PyObject *get_session(PyObject *object, void *Py_UNUSED(closure))
{
    return Py_NewRef(&((struct buffer *)object)->handle->session->base);
}

static PyObject *get_access(PyObject *object, void *closure)
{
    struct buffer *self = (struct buffer *)object;
    uint8_t mode = *(const uint8_t *)closure;
    PyObject **place = &self->accesses[mode - GPUTASK_READ];

    return *place ? Py_NewRef(*place) : keep(place, access_create(self->handle, mode, 0));
}

static PyObject *do_reduction(PyObject *object, PyObject *number)
{
    uint32_t reduction;

    if (!to_u32(number, &reduction))
        return NULL;
    return access_create(((struct buffer *)object)->handle, GPUTASK_REDUCE, (uint8_t)reduction);
}

static int buffer_traverse(PyObject *object, visitproc visit, void *arg)
{
    const struct buffer *self = (struct buffer *)object;

    Py_VISIT(Py_TYPE(object));
    Py_VISIT(self->handle);
    return visit_all(self->accesses, COUNT_OF(self->accesses), visit, arg);
}

static void buffer_dealloc(PyObject *object)
{
    struct buffer *self = (struct buffer *)object;

    PyObject_GC_UnTrack(object);
    for (size_t i = 0; i < COUNT_OF(self->accesses); i++)
        Py_XDECREF(self->accesses[i]);
    Py_XDECREF(self->shape);
    Py_DECREF(&self->handle->base);
    free_object(object);
}

static PyMethodDef methods[] = {{"_reduction", do_reduction, METH_O, NULL}, {0}};

static PyMemberDef members[] = {
    {"_handle", T_OBJECT_EX, offsetof(struct buffer, handle), READONLY, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {.name = "shape", .get = get_shape},
    {.name = "dtype", .get = get_dtype},
    {.name = "_type", .get = get_type},
    {.name = "_session", .get = get_session},
    {"read", get_access, NULL, NULL, &(uint8_t){GPUTASK_READ}},
    {"write", get_access, NULL, "Elements that the task does not store keep their value.",
     &(uint8_t){GPUTASK_WRITE}},
    {"rw", get_access, NULL, NULL, &(uint8_t){GPUTASK_RW}},
    {"accumulate", get_access, NULL, "Atomic updates, in any order among such tasks.",
     &(uint8_t){GPUTASK_ACCUMULATE}},
    {0},
};

PyType_Spec buffer_spec = {
    .name = "gputask._native.Buffer",
    .basicsize = sizeof(struct buffer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, buffer_new},
            {Py_tp_traverse, buffer_traverse},
            {Py_tp_dealloc, buffer_dealloc},
            {Py_tp_methods, methods},
            {Py_tp_members, members},
            {Py_tp_getset, attributes},
            {0},
        },
};
