/* The calls that add tasks never wait and take a fraction of a microsecond, so they keep the GIL.
 */
#include "client/python/native/connection.h"

#include "client/python/native/argument.h"
#include "common/ops/routines.h"

/* The texts of a tuple, ending in NULL. The caller frees the array. */
static const char **to_options(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **options = PyMem_Calloc((size_t)count + 1, sizeof *options);

    if (!options)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; options && i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &options[i])) {
            PyMem_Free(options);
            options = NULL;
        }
    }
    return options;
}

/* The pairs of a tuple. The caller frees the array. */
static gputask_header *to_headers(PyObject *tuple, size_t count)
{
    gputask_header *headers = PyMem_Calloc(count, sizeof *headers);

    if (!headers)
        PyErr_NoMemory();
    for (size_t i = 0; headers && i < count; i++) {
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "ss#", &headers[i].name,
                              &headers[i].data, &size)) {
            PyMem_Free(headers);
            return NULL;
        }
        headers[i].size = (size_t)size;
    }
    return headers;
}

/* With None for the data, it reads the file of that name; with no headers, those it includes. */
PyObject *do_module_create(struct connection *self, PyObject *args)
{
    PyObject *flags, *pairs, *result = NULL;
    const char *name, *data;
    Py_ssize_t size;

    if (!PyArg_ParseTuple(args, "yz#O!O!", &name, &data, &size, &PyTuple_Type, &flags,
                          &PyTuple_Type, &pairs))
        return NULL;
    size_t count = (size_t)PyTuple_Size(pairs);
    const char **options = to_options(flags);
    gputask_header *headers = options ? to_headers(pairs, count) : NULL;
    if (headers) {
        gputask_module module;
        gputask_status status;
        struct unlocked unlocked = connection_release_gil(self);
        if (!data)
            status = gputask_module_open(unlocked.client, name, options, &module);
        else if (count == 0)
            status =
                gputask_module_create(unlocked.client, name, data, (size_t)size, options, &module);
        else
            status = gputask_module_create_with(unlocked.client, name, data, (size_t)size, headers,
                                                count, options, &module);
        connection_restore_gil(self, unlocked);
        result = handle_if(self, status, &module.id);
    }
    PyMem_Free(headers);
    PyMem_Free(options);
    return result;
}

PyObject *do_module_destroy(struct connection *self, PyObject *args)
{
    gputask_module module;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &module.id))
        return NULL;
    return none_if(self, gputask_module_destroy(client_of(self), module));
}

PyObject *do_kernel_get(struct connection *self, PyObject *args)
{
    gputask_module module;
    gputask_kernel kernel;
    const char *name;

    if (!PyArg_ParseTuple(args, "O&s", to_u64, &module.id, &name))
        return NULL;
    return handle_if(self, gputask_kernel_get(client_of(self), module, name, &kernel), &kernel.id);
}

/* As the format "s", which is slow enough to show in a map. */
static const char *to_text(PyObject *object)
{
    Py_ssize_t size = 0;
    const char *text = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &size) : NULL;

    if (text && strlen(text) == (size_t)size)
        return text;
    PyErr_Clear();
    return PyArg_Parse(object, "s", &text) ? text : NULL;
}

static bool add_operands(struct arguments *list, PyObject *dictionary)
{
    PyObject *key, *value;
    const char *name;

    for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, &key, &value);)
        if (!(name = to_text(key)) || !arguments_add(list, value, name))
            return false;
    return true;
}

PyObject *connection_map(struct connection *self, PyObject *text, PyObject *over, PyObject *unnamed,
                         PyObject *operands)
{
    const char *body = to_text(text);
    PyObject *result = NULL;
    struct arguments list;
    struct shape range = {0};

    if (!body || (over != Py_None && !to_shape(over, &range)))
        return NULL;
    arguments_init(&list);
    if (add_operands(&list, operands) && arguments_add_all(&list, unnamed)) {
        gputask_client *client = client_of(self);
        result = none_if(self, over == Py_None ? gputask_map(client, body, list.items, list.count)
                                               : gputask_map_over(client, range.rank, range.sizes,
                                                                  body, list.items, list.count));
        trail_add(&self->trail, list.items, list.count);
    }
    arguments_free(&list);
    return result;
}

PyObject *do_map(struct connection *self, PyObject *args)
{
    PyObject *body, *over, *unnamed, *operands;

    if (!PyArg_ParseTuple(args, "OOOO!", &body, &over, &unnamed, &PyDict_Type, &operands))
        return NULL;
    return connection_map(self, body, over, unnamed, operands);
}

/* (name, flags, scalars, *operands) */
PyObject *do_call(struct connection *self, PyObject *args)
{
    enum { FIRST_OPERAND = 3 };
    gputask_buffer operands[ROUTINE_MAX_OPERANDS];
    double scalars[ROUTINE_MAX_SCALARS];
    Py_ssize_t operand_count = PyTuple_Size(args) - FIRST_OPERAND;
    const char *name;
    unsigned flags;

    if (operand_count < 0 || operand_count > ROUTINE_MAX_OPERANDS)
        return PyErr_Format(PyExc_TypeError, "a routine cannot have %zd operands", operand_count);
    PyObject *tuple = PyTuple_GetItem(args, 2);
    Py_ssize_t scalar_count = PyTuple_Size(tuple);
    if (scalar_count < 0 || scalar_count > ROUTINE_MAX_SCALARS)
        return PyErr_Format(PyExc_TypeError, "a routine cannot have the scalars %R", tuple);
    if (!PyArg_Parse(PyTuple_GetItem(args, 0), "s", &name) ||
        !PyArg_Parse(PyTuple_GetItem(args, 1), "I", &flags))
        return NULL;
    for (Py_ssize_t i = 0; i < operand_count; i++)
        if (!to_u64(PyTuple_GetItem(args, FIRST_OPERAND + i), &operands[i].id))
            return NULL;
    for (Py_ssize_t i = 0; i < scalar_count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "d", &scalars[i]))
            return NULL;
    return none_if(self, gputask_call(client_of(self), name, flags, scalars, (size_t)scalar_count,
                                      operands, (size_t)operand_count));
}

static gputask_status nest(struct connection *self, int step, gputask_status status)
{
    if (status == GPUTASK_OK || step < 0)
        self->depth += step;
    return status;
}

PyObject *do_repeat_begin(struct connection *self, PyObject *args)
{
    uint64_t count;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &count))
        return NULL;
    return none_if(self, nest(self, 1, gputask_repeat_begin(client_of(self), count)));
}

PyObject *do_while_begin(struct connection *self, PyObject *args)
{
    gputask_buffer condition;
    uint64_t limit;
    int goes_on;

    if (!PyArg_ParseTuple(args, "O&O&p", to_u64, &condition.id, to_u64, &limit, &goes_on))
        return NULL;
    uint32_t flags = goes_on ? GPUTASK_CONTINUE_ON_LIMIT : 0;
    return none_if(self,
                   nest(self, 1, gputask_while_begin(client_of(self), condition, limit, flags)));
}

PyObject *do_loop_end(struct connection *self, PyObject *Py_UNUSED(args))
{
    return none_if(self, nest(self, -1, gputask_loop_end(client_of(self))));
}

PyObject *do_plan_begin(struct connection *self, PyObject *Py_UNUSED(args))
{
    return none_if(self, nest(self, 1, gputask_plan_begin(client_of(self))));
}

PyObject *do_plan_end(struct connection *self, PyObject *Py_UNUSED(args))
{
    gputask_plan plan;

    return handle_if(self, nest(self, -1, gputask_plan_end(client_of(self), &plan)), &plan.id);
}

/* `pairs` has two arguments for each binding: the recorded access or variable, and its value. */
PyObject *do_plan_run(struct connection *self, PyObject *args)
{
    gputask_binding *bindings = NULL;
    PyObject *pairs, *result = NULL;
    struct arguments list;
    gputask_plan plan;

    if (!PyArg_ParseTuple(args, "O&O", to_u64, &plan.id, &pairs))
        return NULL;
    arguments_init(&list);
    if (arguments_add_all(&list, pairs) &&
        !(bindings = PyMem_Calloc(list.count / 2, sizeof *bindings)))
        PyErr_NoMemory();
    if (bindings) {
        for (size_t i = 0; i < list.count / 2; i++) {
            gputask_arg recorded = list.items[2 * i], value = list.items[2 * i + 1];
            bindings[i] = recorded.variable ? gputask_set(recorded.variable, value)
                                            : gputask_bind(recorded.buffer, value.buffer);
        }
        result = none_if(self, gputask_plan_run(client_of(self), plan, bindings, list.count / 2));
    }
    PyMem_Free(bindings);
    arguments_free(&list);
    return result;
}

PyObject *do_plan_destroy(struct connection *self, PyObject *args)
{
    gputask_plan plan;

    if (!PyArg_ParseTuple(args, "O&", to_u64, &plan.id))
        return NULL;
    return none_if(self, gputask_plan_destroy(client_of(self), plan));
}

PyObject *do_label(struct connection *self, PyObject *args)
{
    const char *label;

    if (!PyArg_ParseTuple(args, "s", &label))
        return NULL;
    return none_if(self, gputask_label(client_of(self), label));
}

PyObject *do_priority_set(struct connection *self, PyObject *args)
{
    int priority;

    if (!PyArg_ParseTuple(args, "i", &priority))
        return NULL;
    return none_if(self, gputask_priority_set(client_of(self), priority));
}

PyObject *do_refuse(struct connection *self, PyObject *args)
{
    const char *reason;

    if (!PyArg_ParseTuple(args, "s", &reason))
        return NULL;
    return none_if(self, gputask_refuse(client_of(self), reason));
}
