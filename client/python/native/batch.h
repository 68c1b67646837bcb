/* The Python object for one of the library's tickets. Its connection keeps it alive until it
 * completes. */
#ifndef NATIVE_BATCH_H
#define NATIVE_BATCH_H

#include "client/python/native/native.h"

struct batch {
    PyObject base;
    gputask_ticket ticket;
    PyObject *outcome;   /* NULL until complete; then see from_status(). */
    PyObject *downloads; /* The arrays that the library is to fill, or NULL. */
    /* Where the library puts what an acquisition is granted: */
    void *data;
    gputask_export export;
};

extern PyType_Spec batch_spec;
extern PyTypeObject *batch_type;

#endif
