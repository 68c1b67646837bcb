/* The parts of the module that only module.c uses. */
#ifndef PYTHON_NATIVE_MODULE_H
#define PYTHON_NATIVE_MODULE_H

#include "client/python/native/native.h"

/* dlpack.c: DLPack capsules, in the form of version 1 and in the older one. */

/* dlpack(owner, address, (device type, number), (type code, bits), shape, read_only, versioned).
 * The tensor keeps `owner` alive. */
PyObject *dlpack_export(PyObject *module, PyObject *args);

/* guarded.c: guarded(method, recover): a method that calls recover(self) if it raises.
 *
 * Python raises KeyboardInterrupt as a function starts, among other places, which is before any
 * `try` in that function. Only a caller written in C can be sure to clean up. */
extern PyType_Spec guarded_spec;

/* launch.c: a function that adds a launch of one kernel, with one geometry. */
extern PyType_Spec launch_spec;

/* region.c: the memory behind the NumPy view of an acquired buffer.
 *
 * A NumPy array cannot be revoked, but the library reuses its mapping after the release, and
 * unmaps it on a disconnect. So a region maps the same pages a second time, at addresses of its
 * own. Just before the release, it replaces them with a private copy. */
extern PyType_Spec region_spec;

/* tables.c: the tables of element types and of routines, as tuples for the Python package. */

/* Adds `types` and `routines` to the module. _native.pyi shows their form. */
bool tables_add(PyObject *module);

#endif
