#include "client/python/native/module.h"

#include "common/ops/routines.h"
#include "common/types.h"

typedef PyObject *item_maker(const struct routine *routine, size_t index);

static PyObject *tuple_of(size_t count, item_maker *make, const struct routine *routine)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);

    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = make(routine, i);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *make_operand(const struct routine *routine, size_t index)
{
    return PyUnicode_FromString(routine->operands[index].name);
}

static PyObject *make_scalar(const struct routine *routine, size_t index)
{
    return Py_BuildValue("sd", routine->scalars[index].name, routine->scalars[index].default_value);
}

/* A flag that has two words is named by the one that turns it on, as in right=True. */
static PyObject *make_flag(const struct routine *routine, size_t index)
{
    const struct routine_flag *flag = &routine->flags[index];

    return Py_BuildValue("sI", flag->words[1] ? flag->words[1] : flag->name, flag->bit);
}

static PyObject *make_routine(const struct routine *table, size_t index)
{
    const struct routine *routine = &table[index];

    return Py_BuildValue("ssNNN", routine->name, routine->help,
                         tuple_of(routine_operand_count(routine), make_operand, routine),
                         tuple_of(routine_scalar_count(routine), make_scalar, routine),
                         tuple_of(routine_flag_count(routine), make_flag, routine));
}

static PyObject *make_type(const struct routine *Py_UNUSED(routine), size_t index)
{
    return Py_BuildValue("si", type_table[index].numpy_codes[0], type_table[index].dlpack_code);
}

static bool add_table(PyObject *module, const char *name, PyObject *table)
{
    bool added = table && PyModule_AddObjectRef(module, name, table) == 0;

    Py_XDECREF(table);
    return added;
}

bool tables_add(PyObject *module)
{
    return add_table(module, "types", tuple_of(TYPE_COUNT, make_type, NULL)) &&
           add_table(module, "routines", tuple_of(ROUTINE_COUNT, make_routine, routines));
}
