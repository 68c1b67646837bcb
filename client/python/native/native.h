/* gputask._native: libgputask's calls as Python methods, on handles that are plain integers.
 *
 * It converts arguments, releases the GIL, and keeps alive whatever the library points into. Locks,
 * waiting and lifetimes are the Python package's business. It uses the stable ABI, so one build
 * serves every Python from 3.11 on. */
#ifndef NATIVE_NATIVE_H
#define NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <gputask.h>
#include <signal.h>
#include <stdlib.h>

/* For Py_BuildValue(), whose "K" takes this type and not uint64_t. */
typedef unsigned long long wide;

struct shape {
    uint32_t rank;
    uint64_t sizes[GPUTASK_MAX_RANK];
};

/* Converters for "O&", which refuse what does not fit. */
int to_u64(PyObject *object, void *number);
int to_u32(PyObject *object, void *number);
int to_shape(PyObject *tuple, void *result);

/* An outcome: (status name, message) */
PyObject *from_status(gputask_status status, const char *text);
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

/* Blocks signals around a call that a signal would abort, and that would never finish under a
 * profiler's timer. SIGINT and SIGTERM still arrive. */
sigset_t signals_block(void);
void signals_restore(const sigset_t *mask);

/* The end of a tp_dealloc. */
void free_object(PyObject *self);

#endif
