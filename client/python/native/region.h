/* The memory behind the NumPy view of an acquired buffer.
 *
 * A NumPy array cannot be revoked, but the library reuses its mapping after the release, and
 * unmaps it on a disconnect. So a region maps the same pages a second time, at addresses of its
 * own. Just before the release, it replaces them with a private copy. */
#ifndef NATIVE_REGION_H
#define NATIVE_REGION_H

#include "client/python/native/native.h"

extern PyType_Spec region_spec;

#endif
