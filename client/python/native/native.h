/* gputask._native: libgputask's calls as Python methods, on handles that are plain integers.
 *
 * It converts arguments, releases the GIL, and keeps alive whatever the library points into. Locks,
 * waiting and lifetimes are the Python package's business, apart from their commonest cases, which
 * session.h describes. It uses the stable ABI, so one build
 * serves every Python from 3.11 on. */
#ifndef NATIVE_NATIVE_H
#define NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <gputask.h>
#include <signal.h>
#include <stdlib.h>

#include "common/util.h"

/* For Py_BuildValue(), whose "K" takes this type and not uint64_t. */
typedef unsigned long long wide;

struct shape {
    uint32_t rank;
    uint64_t sizes[GPUTASK_MAX_RANK];
};

/* What the package has given to register(). */
extern struct package {
    PyTypeObject *handle, *access, *buffer; /* Its subclasses of this module's types. */
    PyObject *current_caller;
    PyObject *dtypes; /* A list, by element type. */
    PyObject *types;  /* Element types, by the usual ways to give a dtype. */
} registered;

/* A row of a table of methods, for a function that takes an array of arguments and their count. */
#define FAST_METHOD(name, function)                                                                \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL                         \
    }

/* Raises unless they are as many as `wanted`. */
bool has_arguments(Py_ssize_t count, Py_ssize_t wanted);

/* Converters for "O&", which refuse what does not fit. */
int to_u64(PyObject *object, void *number);
int to_u32(PyObject *object, void *number);
int to_shape(PyObject *tuple, void *result);

/* An outcome: (status name, message) */
PyObject *from_status(gputask_status status, const char *text);
PyObject *from_shape(const gputask_layout *layout);
/* (type, shape) */
PyObject *from_layout(const gputask_layout *layout);
/* The daemon's text may hold any bytes of a user's source. */
PyObject *from_text(const char *text);

/* Imports the exceptions that the functions below raise. */
bool errors_import(void);
/* These raise one of the package's exceptions, and return NULL. */
PyObject *raise_outcome(PyObject *outcome);
PyObject *raise_status(gputask_status status, const char *text);
PyObject *raise_error(const char *class_name, const char *format, ...);
/* Whether the exception that is set is of that class of the package's. */
bool error_matches(const char *class_name);

/* Blocks signals around a call that a signal would abort, and that would never finish under a
 * profiler's timer. SIGINT and SIGTERM still arrive. */
sigset_t signals_block(void);
void signals_restore(const sigset_t *mask);

/* For a tp_traverse. Some of the objects may be NULL. */
int visit_all(PyObject *const *objects, size_t count, visitproc visit, void *arg);
/* The end of a tp_dealloc. */
void free_object(PyObject *self);

#endif
