/* Guarded(method, recover): a method that calls recover(self) if it raises.
 *
 * Python raises KeyboardInterrupt as a function starts, among other places, which is before any
 * `try` in that function. Only a caller written in C can be sure to clean up. */
#ifndef NATIVE_GUARDED_H
#define NATIVE_GUARDED_H

#include "client/python/native/native.h"

extern PyType_Spec guarded_spec;

#endif
