/* The base of the package's Buffer: its handle, its layout and its accesses. */
#ifndef NATIVE_BUFFER_H
#define NATIVE_BUFFER_H

#include "client/python/native/handle.h"
#include "common/types.h"

struct buffer {
    PyObject base;
    /* Accesses refer to the handle and not to the buffer, which would make a cycle. */
    struct handle *handle;
    gputask_layout layout;
    PyObject *shape, *accesses[GPUTASK_ACCUMULATE]; /* Each is made when it is first asked for. */
};

extern PyType_Spec buffer_spec;
extern PyTypeObject *buffer_type;

static inline bool buffer_has_data(const struct buffer *buffer)
{
    return handle_is_open(buffer->handle) && buffer->layout.type != GPUTASK_TOKEN;
}

/* try_zeros(shape, dtype): a new Buffer, or None if the call must take the general path. */
PyObject *session_try_zeros(struct session *session, PyObject *const *args, Py_ssize_t count);

#endif
