/* The tables of element types and of routines, as tuples for the Python package. */
#ifndef NATIVE_TABLES_H
#define NATIVE_TABLES_H

#include "client/python/native/native.h"

/* Adds `types` and `routines` to the module. _native.pyi shows their form. */
bool tables_add(PyObject *module);

#endif
