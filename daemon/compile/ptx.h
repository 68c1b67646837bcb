/* Reads PTX text. */
#ifndef WORKER_PTX_H
#define WORKER_PTX_H

#include "daemon/compile/signature.h"

/* Sets `read_only` throughout the signature by what the kernel's code does, whatever was declared.
 * Adds the parameters that the signature lacks. Does nothing if there is no such kernel. */
void ptx_find_stores(const char *ptx, const char *symbol, signature *kernel);
/* Appends the first contents of an array of bytes. False if there is no such variable. */
bool ptx_read_variable(const char *ptx, const char *name, record *to);
/* Whether it declares a variable in global memory, other than a string literal. */
bool ptx_has_variable(const char *ptx);

#endif
