/* Writes the sequence of a kernel, as common/sequence.h describes it. */
#ifndef COMPILE_CUDA_SEQUENCE_H
#define COMPILE_CUDA_SEQUENCE_H

#include <stdio.h>

/* `name` points into a module's PTX, at the name of a kernel. Writes another kernel for the end of
 * that module, or nothing if this one might then behave differently. */
void sequence_write(const char *name, FILE *out);

#endif
