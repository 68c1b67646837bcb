/* The base of the package's Session: the path of a call that needs no bookkeeping.
 *
 * Most calls come from the caller that made the last one, and only join its open batch. They are
 * made here. Any other goes to _session.py, which prepares a batch and then sets `adding`. */
#ifndef NATIVE_SESSION_H
#define NATIVE_SESSION_H

#include "client/python/native/connection.h"
#include "client/python/native/lock.h"

struct session {
    PyObject base;
    struct connection *connection;
    PyObject *lock; /* Unless it is a `struct lock`, every call goes through _session.py. */
    PyObject *buffer_destroy; /* The connection's method. */
    PyObject *garbage;
    PyObject *open;  /* The latest batch. */
    PyObject *spare; /* A batch for a read that does not end at once, or NULL. */

    PyObject *adding;       /* The caller that may add to the open batch, or NULL. */
    uint64_t adding_thread; /* Where that caller runs, */
    bool adding_in_loop;    /* and whether an event loop was running there. */
};

extern PyType_Spec session_spec;
extern PyTypeObject *session_type;

enum entry {
    ENTRY_FAILED, /* An exception is set. */
    ENTRY_DENIED, /* The call must go through _session.py. */
    ENTRY_MADE,
};

/* Takes the lock, if the caller may add to the open batch as it is. A finalizer does not wait for
 * the lock, and is denied if it has interrupted another call. */
enum entry session_enter(struct session *self, bool is_finalizer);
/* Gives the lock up. If the call has `failed`, the session is told of its exception first. Returns
 * ENTRY_DENIED, with no exception, for a call that the daemon has no room for yet. */
enum entry session_leave(struct session *self, bool failed);
/* Closes the open batch to new calls, and runs no Python code. */
bool session_seal(struct session *self);

/* round_trip.c */
PyObject *session_read_now(struct session *self, PyObject *const *args, Py_ssize_t count);
PyObject *session_finish_now(struct session *self, PyObject *const *args, Py_ssize_t count);

#endif
