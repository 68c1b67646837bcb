/* Puts a few instructions before each compiled kernel, which let graphs of short kernels run
 * faster.
 *
 * With *dependent launch*, a kernel may be launched while the one before it is still finishing,
 * which takes over a quarter off each link of a chain. It must itself wait for its predecessor's
 * writes, so `griddepcontrol.wait` becomes its first instruction. In an ordinary launch that does
 * nothing. It does not release its own successor early, which would gain only 4%. This needs
 * compute capability 9.0.
 *
 * A *guarded* kernel has one more parameter: the address of a 32-bit word, or 0. If that word is
 * set, the kernel does nothing. This lets a loop launch passes that may not be wanted. */
#ifndef COMPILE_CUDA_PROLOGUE_H
#define COMPILE_CUDA_PROLOGUE_H

#include "daemon/compile/compiler.h"

/* Whether this major version of the toolkit has the assembler, nvJitLink, installed. */
bool prologue_is_available(int toolkit);

/* Writes an image and a listing. False, having written nothing, if the module must stay as it is.
 * `toolkit` is the major version of the NVRTC that made `ptx`. */
bool prologue_assemble(const struct compilation *compilation, int toolkit, const char *ptx,
                       const struct compiler_output *output);

#endif
