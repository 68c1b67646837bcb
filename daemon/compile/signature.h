/* A kernel's parameters: their types, and which pointers it only reads through. */
#ifndef WORKER_SIGNATURE_H
#define WORKER_SIGNATURE_H

#include "daemon/compile/record.h"
#include "daemon/device/headers/gputask/parameter.h"

typedef VECTOR(struct gputask_parameter) signature;

/* Fills an empty signature from a mangled name. Returns whether that told all there is to know: it
 * does not show the members of a struct, and the name of an `extern "C"` kernel shows nothing. */
bool signature_of_symbol(signature *to, const char *symbol);

#endif
