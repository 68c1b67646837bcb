/* A reentrant lock like threading.RLock, which C takes in a few instructions when it is free.
 *
 * Its fields are guarded by the GIL. A release hands it straight to a thread that is waiting. That
 * thread could otherwise starve, since it gets the GIL mostly while the owner is in the library. */
#ifndef NATIVE_LOCK_H
#define NATIVE_LOCK_H

#include "client/python/native/native.h"

struct lock {
    PyObject base;
    unsigned long owner; /* A thread, while `depth` is not 0. */
    size_t depth, waiters;
    bool is_handed_over; /* It belongs to the waiter that `bell` wakes. */
    PyThread_type_lock bell;
};

extern PyType_Spec lock_spec;
extern PyTypeObject *lock_type;

static inline bool lock_is_free(const struct lock *lock)
{
    return lock->depth == 0 && !lock->is_handed_over;
}

/* Fails if a signal's handler raises while it waits. */
bool lock_acquire(struct lock *self);
/* For its owner. */
void lock_release(struct lock *self);

#endif
