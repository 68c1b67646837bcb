/* The type Connection: its creation, its end, and the table of its methods. */
#include "client/python/native/connection.h"

#include <stdio.h>
#include <structmember.h>

#include "client/python/native/batch.h"

/* A new reference to the innermost frame outside the package, or NULL. */
static PyObject *callers_frame(void)
{
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());

    while (frame && frame != Py_None) {
        PyObject *globals = PyObject_GetAttrString(frame, "f_globals");
        PyObject *package = globals ? PyDict_GetItemString(globals, "__package__") : NULL;
        bool is_ours = package && PyUnicode_Check(package) &&
                       PyUnicode_CompareWithASCIIString(package, "gputask") == 0;

        Py_XDECREF(globals);
        if (!is_ours)
            return frame;
        PyObject *outer = PyObject_GetAttrString(frame, "f_back");
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    return NULL;
}

static void locate_caller(void *Py_UNUSED(context), char *place, size_t size)
{
    struct connection *self = connection_current();
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *frame = callers_frame();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode((PyFrameObject *)frame) : NULL;
    PyObject *file = code ? PyObject_GetAttrString(code, "co_filename") : NULL;
    PyObject *bytes = file ? PyUnicode_EncodeFSDefault(file) : NULL;

    if (bytes)
        snprintf(place, size, "%s:%d", PyBytes_AsString(bytes),
                 PyFrame_GetLineNumber((PyFrameObject *)frame));
    PyErr_Clear();
    Py_XDECREF(bytes);
    Py_XDECREF(file);
    Py_XDECREF(code);
    Py_XDECREF(frame);
    PyGILState_Release(gil);
    client_of(self); /* A finalizer may have used another connection meanwhile. */
}

static PyObject *connection_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    gputask_options options = {.size = sizeof options};
    int executor, priority, isolated, shared;

    if (!PyArg_ParseTuple(args, "yziiO&pp", &options.socket, &options.device, &executor, &priority,
                          to_u64, &options.time_limit_ms, &isolated, &shared))
        return NULL;
    options.executor = executor;
    options.priority = priority;
    options.flags =
        GPUTASK_NONBLOCKING | (isolated ? GPUTASK_ISOLATED : 0) | (shared ? GPUTASK_SHARED : 0);

    struct connection *self = (struct connection *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    STAILQ_INIT(&self->snapshots);
    if ((self->pending = PyDict_New()) && (self->completed = PyList_New(0)) &&
        (self->uploads = PyList_New(0))) {
        struct unlocked unlocked = connection_release_gil(self);
        sigset_t mask = signals_block();
        gputask_status status = gputask_connect(&options, &unlocked.client);
        signals_restore(&mask);
        connection_restore_gil(self, unlocked);
        if (succeeded(self, status) &&
            succeeded(self, gputask_printer_set(self->client, keep_output, NULL)) &&
            succeeded(self, gputask_locator_set(self->client, locate_caller, NULL)))
            return &self->base;
    }
    Py_DECREF(&self->base);
    return NULL;
}

/* The arguments become the outcome of the pending batches, and of later calls. */
static PyObject *do_close(struct connection *self, PyObject *args)
{
    if (self->ending)
        Py_RETURN_NONE;
    gputask_disconnect(self->client);
    self->client = NULL;
    self->ending = Py_NewRef(args);

    PyObject *batch;
    for (Py_ssize_t position = 0; PyDict_Next(self->pending, &position, NULL, &batch);) {
        ((struct batch *)batch)->outcome = Py_NewRef(args);
        if (PyList_Append(self->completed, batch) < 0)
            return NULL;
    }
    PyDict_Clear(self->pending);
    Py_RETURN_NONE;
}

static void connection_dealloc(PyObject *object)
{
    struct connection *self = (struct connection *)object;

    gputask_disconnect(self->client);
    for (struct snapshot *snapshot = STAILQ_FIRST(&self->snapshots), *next; snapshot;
         snapshot = next) {
        next = STAILQ_NEXT(snapshot, link);
        free(snapshot);
    }
    Py_XDECREF(self->ending);
    Py_XDECREF(self->pending);
    Py_XDECREF(self->completed);
    Py_XDECREF(self->uploads);
    Py_XDECREF(self->downloads);
    free_object(object);
}

static PyObject *do_device(struct connection *self, PyObject *Py_UNUSED(args))
{
    return from_text(gputask_device(self->client));
}

static PyObject *do_fd(struct connection *self, PyObject *Py_UNUSED(args))
{
    int fd = gputask_fd(self->client);

    return fd >= 0 ? PyLong_FromLong(fd) : none_if(self, GPUTASK_NO_MEMORY);
}

static PyObject *do_stats(struct connection *self, PyObject *Py_UNUSED(args))
{
    gputask_stats stats = {.size = sizeof stats};
    struct unlocked unlocked = connection_release_gil(self);
    gputask_status status = gputask_stats_get(unlocked.client, &stats);

    connection_restore_gil(self, unlocked);
    if (!succeeded(self, status))
        return NULL;
#define FIELD(name) #name, (wide)stats.name
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsKsKsKsK}", FIELD(tasks), FIELD(edges), FIELD(joins),
                         FIELD(graphs_built), FIELD(graphs_reused), FIELD(graphs_refilled),
                         FIELD(events_created), FIELD(evictions), FIELD(worker_pid), FIELD(events),
                         FIELD(memory_used), FIELD(memory_pooled), FIELD(loop_kernel_passes),
                         FIELD(fused_maps));
#undef FIELD
}

#define METHOD(name)                                                                               \
    {                                                                                              \
        .ml_name = #name, .ml_meth = (PyCFunction)do_##name, .ml_flags = METH_VARARGS              \
    }

static PyMethodDef methods[] = {
    METHOD(close),          METHOD(device),         METHOD(fd),
    METHOD(stats),          METHOD(submit),         METHOD(acquire),
    METHOD(release),        METHOD(wait),           METHOD(poll),
    METHOD(flush),          METHOD(cancel),         METHOD(cancel_all),
    METHOD(buffer_create),  METHOD(buffer_destroy), METHOD(upload),
    METHOD(download),       METHOD(copy),           METHOD(swap),
    METHOD(fill),           METHOD(save),           METHOD(trace),
    METHOD(snapshot),       METHOD(named_create),   METHOD(named_open),
    METHOD(named_remove),   METHOD(named_list),     METHOD(module_create),
    METHOD(module_destroy), METHOD(kernel_get),     METHOD(map),
    METHOD(call),           METHOD(repeat_begin),   METHOD(while_begin),
    METHOD(loop_end),       METHOD(plan_begin),     METHOD(plan_end),
    METHOD(plan_run),       METHOD(plan_destroy),   METHOD(label),
    METHOD(priority_set),   METHOD(refuse),         {0},
};

static PyObject *get_has_results(PyObject *object, void *Py_UNUSED(closure))
{
    const struct connection *self = (struct connection *)object;

    /* Without its client, another thread may be adding a snapshot, and will deliver that. */
    return PyBool_FromLong(
        PyList_Size(self->completed) > 0 ||
        (self->client && (!STAILQ_EMPTY(&self->snapshots) || self->snapshot_lost)));
}

static PyGetSetDef attributes[] = {{.name = "has_results", .get = get_has_results}, {0}};

static PyMemberDef members[] = {
    {"completed", T_OBJECT, offsetof(struct connection, completed), READONLY, NULL},
    {"depth", T_INT, offsetof(struct connection, depth), READONLY, NULL},
    {0},
};

PyType_Spec connection_spec = {
    .name = "gputask._native.Connection",
    .basicsize = sizeof(struct connection),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, connection_new},
            {Py_tp_dealloc, connection_dealloc},
            {Py_tp_methods, methods},
            {Py_tp_members, members},
            {Py_tp_getset, attributes},
            {0},
        },
};
