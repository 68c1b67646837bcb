/* What one client's kernels print. When there is more of it, the device's wake() is called. */
#ifndef COMPILE_OUTPUT_H
#define COMPILE_OUTPUT_H

#include <uv.h>

#include "daemon/compile/record.h"
#include "daemon/device/device.h"

struct output;

/* It allocates its ring only when a module is connected. */
struct output *output_create(uv_loop_t *loop, struct device *device);
struct output *output_retain(struct output *output);
/* The last release comes after output_close(), and after its modules have stopped running. */
void output_release(struct output *output);
/* Blocks, and may be called from any thread. Makes the module's kernels print to it. */
bool output_connect(struct output *output, struct device_module *module, struct error *error);
/* The same for a binary module, whose printf and assert are the driver's. */
bool output_capture(struct output *output, struct device_module *module, bool has_printf,
                    struct error *error);
/* From now on nobody reads it, and kernels no longer wait for room. */
void output_close(struct output *output);

/* Returns false to drop the text. A later piece of error output says how much was dropped. */
typedef bool output_reader(void *context, bool is_error, const char *text, size_t size);
/* Passes on what has been printed, in pieces. With `all`, that includes everything from the kernels
 * that have ended, for which it may wait briefly for one that is in the middle of a call. Returns
 * whether a module has ever been connected. */
bool output_read(struct output *output, bool all, output_reader *reader, void *context);

/* format.c: turns a record of headers/gputask/ring.h into text, as printf would. */

/* `words` are those after the header, and a zero word follows them. A faulty kernel may have
 * written anything there. Appends less than FORMAT_MAX_TEXT bytes, and leaves out the rest. */
void format_record(record *to, const uint64_t *words, size_t count);

enum { FORMAT_MAX_TEXT = 1 << 19 };

#endif
