/* The base of the package's Handle: something in the daemon that Python's references keep alive. */
#ifndef NATIVE_HANDLE_H
#define NATIVE_HANDLE_H

#include "client/python/native/session.h"

struct handle {
    PyObject base;
    struct session *session;
    uint64_t id;
    PyObject *destroy; /* A method of the connection. NULL or None once the handle is closed. */
};

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

static inline bool handle_is_open(const struct handle *handle)
{
    return handle->destroy && handle->destroy != Py_None;
}

/* It is closed until it is given its `destroy`. */
struct handle *handle_create(struct session *session);

#endif
