/* Starts to compile a map before it is known.
 *
 * A quarter of NVRTC's time for a map goes to its own declarations and to the headers that every
 * map begins with. So a thread compiles those ahead of time, and then stops: it asks whether a
 * header exists that is a FIFO, and opening that blocks. When the map arrives, the FIFO is opened
 * from the other end, and the same compile goes on to include the map. This saves more than NVRTC's
 * precompiled headers do, and works before CUDA 12.8 too.
 *
 * An NVRTC that did not stop would find no map to include, which is only a failed attempt. */
#ifndef COMPILE_CUDA_HEAD_START_H
#define COMPILE_CUDA_HEAD_START_H

#include "daemon/compile/cuda/library.h"
#include "daemon/compile/record.h"

/* Begins a compile with this record of options, unless it has begun already. It keeps two files in
 * `include`, the directory of the embedded headers, which must stay until it has ended. */
void head_start_begin(struct bytes options, const char *include);
/* Finishes it with this file of the working directory. Returns the program, to be destroyed; or
 * NULL if none had begun or it did not compile. */
nvrtcProgram head_start_finish(const char *source);
/* Call this before any other compile: some versions of NVRTC run only one at a time. */
void head_start_cancel(void);

#endif
